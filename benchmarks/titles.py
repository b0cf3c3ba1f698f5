"""A shop's real titles as evidence, beside its tags and in place of them.

python -m benchmarks.titles [DATA] [--choose]

The products and titles are those of Fashion Product Images (Aggarwal). The tags are its attributes, with simulated
gaps and errors. --choose leaves the uploads alone and tests on the last third of the collection, for trying changes.
"""

import argparse
import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import extracted, labelled
from benchmarks.measures import mean_ap, share
from benchmarks.mirflickr import cached_neighbours
from benchmarks.predictions import learn
from benchmarks.runs import print_table
from tagrel_index.evidence.fields import field_and_value
from tagrel_index.evidence.phrases import Phrases
from tagrel_index.learning.recipe import Recipe
from tagrel_index.scoring.scorer import Scorer


def load(folder, choose):
    """The collection, the titles of its images, and those of its uploads."""
    data, folder = labelled.load(folder, "fashion"), folder / "fashion"
    with (folder / "titles.csv").open(encoding="utf-8") as file:
        text = {row["image"]: row["text"] for row in csv.DictReader(file)}
    known, new = ([text[path.name] for path in extracted.paths_of(folder, part)] for part in ("collection", "uploads"))
    if not choose:
        return data, known, new
    cut, whole = len(known) * 2 // 3, data.collection
    vectors, evidence = whole.vectors[:cut], {"owner": whole.evidence["owner"][:cut]}
    part = replace(whole, vectors=vectors, evidence=evidence, neighbours=cached_neighbours(vectors))
    data = replace(
        data, collection=part, truth=data.truth[:cut], uploads=whole.vectors[cut:], uploads_truth=data.truth[cut:]
    )
    return data, known[:cut], known[cut:]


def mentions(titles, tags):
    """(titles, tags), as a `Scorer` takes it: 1 for a tag that a title mentions, and then -1 for the others."""
    phrases, found = Phrases(enumerate(tags)), np.zeros((len(titles), len(tags)), np.int8)
    for row, title in enumerate(titles):
        if columns := phrases.find(title):
            found[row] = -1
            found[row, columns] = 1
    return found


def by_expression(titles, tags, field):
    """What a programmer would write: the longest value in the title, with any plural, hyphen or space. Else none."""

    def pattern(tag):
        letters = re.sub(r"\W", "", field_and_value(tag)[1]).removesuffix("s")
        return re.compile(r"\b" + r"[- ]?".join(letters) + r"(e?s)?\b", re.IGNORECASE)

    patterns = {column: pattern(tags[column]) for column in sorted(field, key=lambda column: -len(tags[column]))}
    return np.array([next((column for column, own in patterns.items() if own.search(text)), -1) for text in titles])


def scorer_of(data, evidence, fields):
    collection = replace(data.collection, evidence=evidence, fields=fields)
    return Scorer([tag.model for tag in learn(replace(data, collection=collection), Recipe())])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=labelled.DEFAULT_FOLDER)
    parser.add_argument("--choose", action="store_true")
    given = parser.parse_args()
    data, known, new = load(given.folder, given.choose)
    tags, truth = extracted.spellings(given.folder / "fashion"), data.uploads_truth
    fields = {field_and_value(tags[field[0]])[0]: field for field in data.fields}
    owner = {"owner": data.collection.evidence["owner"]}
    caption = {"caption": sparse.csc_array((mentions(known, tags) > 0).astype(np.float32))}
    tagged, both, titled = (scorer_of(data, evidence, fields) for evidence in (owner, owner | caption, caption))
    own_text = mentions(new, tags)
    contenders = {
        "tags; the picture": tagged.score(data.uploads),
        "tags and titles; the picture and its title": both.score(data.uploads, own_text),
        "titles; the picture": titled.score(data.uploads),
        "titles; the picture and its title": titled.score(data.uploads, own_text),
    }

    def right(answers, field):
        rows = np.flatnonzero(truth[:, field].any(axis=1))
        return share(truth[rows, answers[rows]] & (answers[rows] >= 0))

    def best(scores, field):
        return np.array(field)[scores.probability[:, field].argmax(axis=1)]

    header = ["learned from; tested on", *fields]
    rows = [[who, *(right(best(own, field), field) for field in fields.values())] for who, own in contenders.items()]
    expression = [right(by_expression(new, tags, field), field) for field in fields.values()]
    print_table("The share of products whose best value is right", header, [*rows, ["an expression", *expression]])
    rows = [
        [
            who,
            *(mean_ap(own.score[:, field], truth[:, field]) for field in [*fields.values(), data.columns]),
            share(truth[own.probability >= 0.95]),
        ]
        for who, own in contenders.items()
    ]
    print_table("mAP", [*header, "all", "true at 0.95"], rows)


if __name__ == "__main__":
    main()
