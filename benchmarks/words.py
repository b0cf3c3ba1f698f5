"""Reading the words in pictures.

python -m benchmarks.words scans SROIE [--count 40]     the share of a receipt's words that are found
python -m benchmarks.words gate SROIE [--choose]        which pictures are read
python -m benchmarks.words cost [--count 150]           what reading adds to the work on a folder of snapshots
python -m benchmarks.words evidence                     the words on grocery packages as evidence for their tags

SROIE is the folder of the ICDAR 2019 scanned receipts (Huang et al.), with their transcriptions in data/box and the
scans in data/img. --choose takes other pictures than those that are reported, for trying changes.
"""

import argparse
import io
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import sparse

from benchmarks import extracted, labelled, regions, titles
from benchmarks.measures import mean_ap, share
from benchmarks.runs import digest, print_table, remembered
from tagrel_index.features.decoding import decode, preview_bytes
from tagrel_index.features.reading_gate import Effort, efforts
from tagrel_index.features.recognition import close_side, recognise
from tagrel_index.pipeline.configure import DEFAULT_FEATURES
from tagrel_index.store.database.schema import open_database
from tagrel_index.store.vocabulary.picture_mentions import MIN_AGREEING, MIN_AGREEMENT
from tests.service import Service

CHOOSING_RECEIPTS = 300  # the first so many are for trying changes
AT_ONCE = 50
PACKAGED = re.compile("Alpro|Arla|Bravo|Garant|God-Morgon|Oatly|Tropicana|Valio|Yoggi")


def read(paths, effort):
    """Each picture's lines, and the seconds that they took, as the transcribe step reads them."""

    def one(path):
        content = path.read_bytes()
        preview = preview_bytes(picture := decode(content))
        started = time.process_time()
        lines = recognise(decode(content, close_side(*picture.size)) if effort is Effort.CLOSE else decode(preview))
        return lines, time.process_time() - started

    def piece(own):
        recognise(Image.new("RGB", (64, 64)))  # loads the detector
        key = [path.parts[-3:] for path in own], int(effort), digest("tagrel_index/features/recognition.py")
        return remembered(f"reading {own[0].name} and others", key, lambda: [one(path) for path in own])

    return [row for start in range(0, len(paths), AT_ONCE) for row in piece(paths[start : start + AT_ONCE])]


def receipts(folder, count, choose):
    paths = sorted((folder / "data" / "img").iterdir())
    paths = paths[:CHOOSING_RECEIPTS] if choose else paths[CHOOSING_RECEIPTS:]
    return paths[:: len(paths) // count][:count]


def words_in(lines):
    """Runs of letters and digits, as a search takes them."""
    return Counter(re.findall(r"[^\W_]+", " ".join(lines).casefold()))


def scans(given):
    paths = receipts(given.receipts, given.count or 40, given.choose)
    rows = []
    for path, (lines, seconds) in zip(paths, read(paths, Effort.CLOSE), strict=True):
        boxes = (given.receipts / "data" / "box" / f"{path.stem}.csv").read_text(encoding="utf-8").splitlines()
        true, found = words_in(box.split(",", 8)[-1] for box in boxes), words_in(lines)
        rows.append([true.total(), found.total(), (true & found).total(), seconds])
    true, found, right, seconds = np.sum(rows, axis=0)
    header = ["receipts", "words", "found", "right of those read", "seconds each"]
    print_table("Scans", header, [[str(len(paths)), f"{true:.0f}", right / true, right / found, seconds / len(paths)]])


def gate(given):
    """No person has said which photos have legible text. It is what recognition finds when every one is read."""

    def row(name, paths, words):
        features = extracted.features(given.features)
        vectors = regions.looked(paths)[0] if features.has_windows else extracted.image_vectors(given.features, paths)
        worth = np.array(efforts(features, vectors))
        counts = [f"{share(worth[has] > 0):.3f} of {has.sum()}" for has in (words >= 1, words >= 3)]
        return [name, str(len(paths)), share(worth > 0), share(worth == Effort.CLOSE), *counts]

    paths = receipts(given.receipts, 40, given.choose)
    rows = [row("receipts", paths, np.full(len(paths), np.inf))]
    for name in ("grocery", "mirflickr", "objects"):
        paths = extracted.paths_of(given.data / name, "collection" if given.choose else "uploads")[: given.count or 250]
        found = [re.findall(r"[^\W\d_]{3,}", " ".join(lines)) for lines, _ in read(paths, Effort.GLANCE)]
        rows.append(row(name, paths, np.array([len(words) for words in found])))
    header = ["pictures", "number", "read", "read closely", "read, of those with a word", "with three words"]
    print_table(f"The gate, on {given.features}", header, rows)


def cost(given):
    """In one process, with no tags to learn. Reading comes last, so its processor time is known apart from the rest."""

    def as_snapshot(path):
        """Simulated: as large as a phone's photo, so that a close reading costs what it would."""
        picture, content = Image.open(path).convert("RGB"), io.BytesIO()
        picture.resize([side * 4000 // max(picture.size) for side in picture.size]).save(content, "JPEG")
        return content.getvalue()

    def row(name, content_of):
        with tempfile.TemporaryDirectory() as home, Service(Path(home), starter_vocabulary=False) as service:
            Path(home).chmod(0o711)  # under root the server has an account of its own
            open_database(service.settings).dispose()
            for path in extracted.paths_of(given.data / name, "uploads")[: given.count or 150]:
                service.sql("select tagrel.add_image(:key, content => :file)", key=path.name, file=content_of(path))
            started = time.process_time()
            service.until("not exists (select from tagrel.jobs where kind <> 'transcribe')")
            tagged = time.process_time()
            service.settle()
            return [tagged - started, time.process_time() - tagged, (time.process_time() - tagged) / (tagged - started)]

    recognise(Image.new("RGB", (64, 64)))  # a worker loads RapidOCR only once
    rows = [["mirflickr", *row("mirflickr", Path.read_bytes)], ["objects, enlarged", *row("objects", as_snapshot)]]
    print_table("Seconds", ["photos", "until tagged", "reading", "ratio"], rows)


def evidence(given):
    """The gate and the learner get the vectors that come with the photos."""
    data, folder = labelled.load(given.data, "grocery"), given.data / "grocery"
    tags = extracted.spellings(folder)

    def named_in(part, vectors):
        paths, worth = extracted.paths_of(folder, part), efforts(extracted.features("siglip+dinov2"), vectors)
        chosen = [path for path, effort in zip(paths, worth, strict=True) if effort]
        texts = {path: "\n".join(lines) for path, (lines, _) in zip(chosen, read(chosen, Effort.GLANCE), strict=True)}
        return titles.mentions([texts.get(path, "") for path in paths], tags) > 0

    known, new = named_in("collection", data.collection.vectors), named_in("uploads", data.uploads)
    agreeing, spoken_of = (known & data.given).sum(axis=0), known[data.given.any(axis=1)].sum(axis=0)
    trusted = agreeing >= np.maximum(MIN_AGREEING, MIN_AGREEMENT * spoken_of)
    packaged = np.array([bool(PACKAGED.match(tag)) for tag in tags])
    truth, rows = data.uploads_truth, []
    for name, counted in {"none": False, "all": True, "those that owners agree with": trusted}.items():
        captions = {"caption": sparse.csc_array((known & counted).astype(np.float32))} if np.any(counted) else {}
        scorer = titles.scorer_of(data, data.collection.evidence | captions, {"subject": data.fields[0]})
        said = new & counted
        scores = scorer.score(data.uploads, np.where(said, 1, -said.any(axis=1, keepdims=True).astype(np.int8)))
        right = truth[np.arange(len(truth)), scores.probability.argmax(axis=1)]
        figures = share(right[truth[:, packaged].any(axis=1)]), mean_ap(scores.score[:, packaged], truth[:, packaged])
        rows.append([name, str(said.sum()), share(truth[said]), *figures])
    print_table("Grocery's uploads", ["mentions that count", "number", "true", "packages named rightly", "mAP"], rows)


MEASURES = {measure.__name__: measure for measure in (scans, gate, cost, evidence)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=MEASURES)
    parser.add_argument("receipts", nargs="?", type=Path)
    parser.add_argument("--data", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--features", default=DEFAULT_FEATURES)
    parser.add_argument("--count", type=int)
    parser.add_argument("--choose", action="store_true")
    given = parser.parse_args()
    MEASURES[given.what](given)


if __name__ == "__main__":
    main()
