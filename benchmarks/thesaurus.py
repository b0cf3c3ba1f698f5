"""What a term's place adds to its name, and what is learned of the rare terms, on Tate's catalogue and thesaurus.

    python -m benchmarks.thesaurus

Every figure is of the uploads, against the terms that Tate's indexers gave them. Those omit some true terms, so the
precisions are lower bounds.
"""

import argparse
import csv
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import extracted, labelled
from benchmarks.runs import print_table
from tagrel_index.annotation.selection import LIKELY
from tagrel_index.evidence.collection import Collection, Names, Terms, owner_evidence
from tagrel_index.evidence.fields import name_text
from tagrel_index.evidence.phrases import Phrases
from tagrel_index.evidence.terms import name_vectors, phrase_in_place, plain_label
from tagrel_index.learning.rare_terms import learn_rare_term
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.scorers.calibration import average_precision
from tagrel_index.scoring.scorer import Scorer

AT_ONCE = 500  # texts
RESAMPLES = 2000


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def embed(texts):
    return np.vstack(
        [extracted.text_vectors(labelled.FEATURES, texts[at : at + AT_ONCE]) for at in range(0, len(texts), AT_ONCE)]
    )


def precisions(scores, truth):
    """Each column's average precision."""
    return np.array([average_precision(scores[:, column], truth[:, column]) for column in range(truth.shape[1])])


def with_gain(values, baseline):
    """The mean, and its gain over the baseline's with a 95% interval from resampling the terms."""
    gains = np.random.default_rng(0).choice(values - baseline, (RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(gains, [0.025, 0.975])
    return [values.mean(), f"{(values - baseline).mean():+.3f} ({low:+.3f} to {high:+.3f})"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=labelled.DEFAULT_FOLDER)
    folder = parser.parse_args().data / "museum"
    (keys, vectors), (upload_keys, uploads) = (labelled._vectors(folder, part) for part in ("collection", "uploads"))
    terms = rows_of(folder / "thesaurus.csv")
    ids, labels = [term["Term ID"] for term in terms], [term["Preferred Term"] for term in terms]
    place = {term_id: column for column, term_id in enumerate(ids)}
    parents = {column: [place[term["Broader ID"]]] for column, term in enumerate(terms) if term["Broader ID"]}
    works = {work["Image File"]: work for work in rows_of(folder / "catalogue.csv")}
    given = {work["Accession Number"]: work["Subject IDs"].split("|") for work in works.values()}
    for row in rows_of(folder / "uploads-terms.csv"):
        given[row["Accession Number"]].append(row["Term ID"])
    mentioned = Phrases(zip(ids, map(plain_label, labels), strict=True))

    def written(images):
        return owner_evidence((given[works[key]["Accession Number"]] for key in images), ids)

    def in_titles(images):
        return owner_evidence((mentioned.find(works[key]["Title"]) for key in images), ids).sign()

    owner, truth = written(keys), written(upload_keys).toarray() > 0
    counts, is_heading = np.diff(owner.indptr), np.isin(np.arange(len(ids)), [above for [above] in parents.values()])
    names = [name_text(plain_label(label)) for label in labels]
    placed = [phrase_in_place(name, labels[parents[c][0]] if c in parents else None) for c, name in enumerate(names)]
    known = {}

    def embed_once(texts):
        new = [text for text in dict.fromkeys(texts) if text not in known]
        known.update(zip(new, embed(new), strict=True) if new else ())
        return np.array([known[text] for text in texts], dtype=np.float32)

    bare, in_place = embed_once(names), name_vectors(embed_once, placed)
    _, label_of, uses = np.unique(names, return_inverse=True, return_counts=True)
    table = []
    for kind, chosen in {"all": ~is_heading, "that share a label": uses[label_of] > 1}.items():
        own = np.flatnonzero(chosen & truth.any(axis=0))
        alone, with_place = (precisions(uploads @ texts[own].T, truth[:, own]) for texts in (bare, in_place))
        table.append([kind, str(len(own)), alone.mean(), *with_gain(with_place, alone)])
    print_table("mAP by the name alone", ["terms", "number", "bare name", "with its broader term", "gain"], table)

    features, recipe = extracted.features(labelled.FEATURES), Recipe()
    collection = Collection(
        vectors,
        ids,
        {"owner": owner},
        names=Names(in_place, features.logit_scale, features.logit_bias, boundary=features.name_boundary),
        fields={},
        parents=parents,
        terms=Terms(range(len(ids)), unused=int((~is_heading & (counts == 0)).sum())),
    )
    rare = np.flatnonzero(~is_heading & (counts < recipe.min_examples))
    true, seen = truth[:, rare], truth[:, rare].any(axis=0)
    baseline = precisions(uploads @ bare[rare[seen]].T, true[:, seen])
    titled = replace(collection, evidence={"owner": owner, "caption": in_titles(keys)})
    table = [["bare name", baseline.mean(), "", "", "", ""]]
    for clues, own, mentions in (
        ("name and own examples", replace(collection, parents=None), None),
        ("and broader terms", collection, None),
        ("and titles", titled, in_titles(upload_keys)[:, rare].toarray().astype(np.int8)),
    ):
        models = [learn_rare_term(own, term, recipe)[0] for term in rare.tolist()]
        scores = Scorer(models, reconciled=False).score(uploads, mentions)
        sure = scores.probability >= LIKELY
        gain = with_gain(precisions(scores.score[:, seen], true[:, seen]), baseline)
        table.append([clues, *gain, str(sure.sum()), true[sure].mean(), float(scores.probability[sure].mean())])
    title = f"{len(rare):,} rare terms, which have {true.sum():,} of the uploads' {truth.sum():,} true pairs"
    print_table(title, ["clues", "mAP", "gain", "proposed", "precision", "expected"], table)


if __name__ == "__main__":
    main()
