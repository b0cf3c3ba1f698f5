"""Importing as the command line does, in this process."""

import csv

from tagrel_index.formats.labels.records import ReadOptions, read_records
from tagrel_index.formats.text import open_source
from tagrel_index.formats.thesauri.reading import read_thesaurus
from tagrel_index.pipeline.importing.catalogue import import_catalogue
from tagrel_index.pipeline.importing.folder import FolderOptions, import_folder
from tagrel_index.pipeline.importing.rows import folder_of, import_records
from tagrel_index.pipeline.importing.thesaurus import import_thesaurus


def load(service, folder, **options):
    with service.engine.begin() as db:
        return +import_folder(db, folder, FolderOptions(**options)).counts


def load_rows(service, kind, text, folder=None, again=False, **options):
    path = service.home / "rows.csv"
    path.write_text(text, encoding="utf-8")
    return load_file(service, kind, path, folder, again, **options)


def load_file(service, kind, path, folder=None, again=False, **options):
    read = ReadOptions(**options)
    with service.engine.begin() as db:
        records = read_records(kind, str(path), read)
        return import_records(db, kind, records, folder, read.on_bad_row, again, folder_of(str(path)))


def load_catalogue(service, rows, folder=None, yes=False, **options):
    path = service.home / "catalogue.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    with service.engine.begin() as db:
        return import_catalogue(db, str(path), ReadOptions(**options), folder, service.home, yes)


def load_thesaurus(service, text):
    (path := service.home / "thesaurus.csv").write_text(text, encoding="utf-8")
    with service.engine.begin() as db, open_source(str(path)) as source:
        return import_thesaurus(db, read_thesaurus(source, ReadOptions()), ReadOptions())


def states(service):
    return dict(service.sql("select image_key, state from tagrel.image_status"))
