"""A simulated museum: 30 works each of dog, cat, boat and tree, of which 0 to 19 are catalogued, and 10 of kite."""

import csv
import io

import pytest

from tagrel_index.pipeline.exporting.catalogue import export_catalogue
from tests.pipeline.loading import load_catalogue
from tests.service import subjects

JUDGE = "insert into tagrel.judgments (image_key, tag, relevant, reviewer) values :row"
HEADER = ["Accession Number", "Image File", "Title", "Artist", "Date", "Medium", "Subject Terms"]
ARTISTS = ["Lane, Ann", "after Lane, Ann", "Bo Ek"]
MEDIA = ["Ink and watercolour on paper", "Oil paint"]
WORKS = subjects(tagged=0) | subjects(["kite"], each=10, tagged=0)


def museum_rows():
    rows = [HEADER]
    for key in WORKS:
        subject, number = key.split("/")[0], int(key.split("/")[1])
        title = "Distant View of Two Kites, II" if subject == "kite" else "[title not known]"
        terms = subject if number < 20 and subject != "kite" else ""
        rows.append(
            [
                f"{subject[0].upper()}.{number}",
                key,
                title,
                ARTISTS[number % 3],
                f"c.{1800 + number}-5",
                MEDIA[number % 2],
                terms,
            ]
        )
    return rows


def exported(service):
    with service.engine.begin() as db:
        export_catalogue(db, stream := io.BytesIO(), "csv")
    return list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))


@pytest.fixture(scope="session")
def _museum_template(new_service):
    with new_service() as made:
        made.add_vectors(WORKS)
        load_catalogue(made, museum_rows())
        made.settle()
        return made.engine.url.database


@pytest.fixture
def museum(new_service, _museum_template):
    with new_service(template=_museum_template) as made:
        yield made
