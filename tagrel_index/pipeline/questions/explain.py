"""Why an image has its score for a tag."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evidence.collection import MAX_SAMPLE
from tagrel_index.evidence.neighbours import neighbour_count
from tagrel_index.pipeline.caches.samples import Sample
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.inputs import feature_sets, images, parts, vectors
from tagrel_index.store.inputs.vectors import Vectors
from tagrel_index.store.models import model_versions
from tagrel_index.store.vocabulary import evidence

SHOWN_EXAMPLES = 3

# What each source of evidence says of one image. The number is the evidence's strength.
_EVIDENCE = {
    "owner": "Its owner wrote this tag.",
    "click": "People who searched for the tag clicked on it (clicks: {:,.0f}).",
    "search": "A search engine returned it for the tag.",
    "caption": "Its caption, or the words in the picture, mention the tag.",
}
# What a model can learn from.
_SOURCES = {
    "owner": "owners' tags",
    "click": "search clicks",
    "search": "search results",
    "caption": "captions",
    "judgment": "reviewers' answers",
    "name": "the meaning of the tag's name",
    "broader": "the images under its broader terms",
    "few": "its few examples",
    "children": "the models of the tags that imply it",
    "field": "comparing the tag with the other values of its field",
}
# These methods have weights of their own in a model, but they read the examples of every source at once.
_POOLED = ("regression", "ridge", "windows")
# A model's weights add up to 1. A sentence leaves out a source below the first, and says "mostly" from the second.
_NOTICEABLE_WEIGHT = 0.05
_LEADING_WEIGHT = 0.6


@dataclass(frozen=True)
class Explanation:
    evidence: dict[str, float]
    """What each source says of this very pair: tag position, clicks, search relevance, or a judgment of +1 or -1."""
    source_weights: dict[str, float]
    """How the model weighs its sources."""
    votes: int
    """How many of the image's visual neighbours have evidence for the tag."""
    neighbours: int
    expected_votes: float
    """The votes that chance would give."""
    similar_examples: list[str]
    """The keys of the training examples that look most like the image."""

    def in_words(self) -> str:
        """Whole sentences: what is known of this image, what its look-alikes say, and what the model learned from."""
        direct = [words.format(self.evidence[source]) for source, words in _EVIDENCE.items() if source in self.evidence]
        return " ".join(filter(None, [*direct, self._votes_in_words(), sources_in_words(self.source_weights)]))

    def _votes_in_words(self) -> str:
        # A model that rests on its name alone had too few examples for their votes to mean anything.
        if self.source_weights.keys() == {"name"} or not self.neighbours:
            return ""
        votes = {0: "none has", 1: "1 has"}.get(self.votes, f"{self.votes} have")
        by_chance = "hardly any" if self.expected_votes < 0.5 else f"about {self.expected_votes:.0f}"
        return (
            f"Of the {self.neighbours} images that look most like it, {votes} this tag; "
            f"of {self.neighbours} random ones, {by_chance} would."
        )


def sources_in_words(source_weights: Mapping[str, float]) -> str:
    """One sentence on what a model learned from, with the weightiest source first."""
    weights = _by_source(source_weights)
    named = [words for words, weight in weights.items() if weight >= _NOTICEABLE_WEIGHT]
    if not named:
        return ""
    first, *others = sorted(named, key=lambda words: -weights[words])
    if not others:
        return f"The model learned from {first}."
    *middle, last = others
    if weights[first] >= _LEADING_WEIGHT:
        return f"The model learned mostly from {first}, and partly from {' and '.join(others)}."
    return f"The model learned from {', '.join([first, *middle])} and {last}."


def _by_source(source_weights: Mapping[str, float]) -> dict[str, float]:
    """The weights by each source's words, with those of the pooled methods shared out among the sources of examples."""
    weights = {source: weight for source, weight in source_weights.items() if source not in _POOLED}
    pooled = sum(source_weights.get(method, 0) for method in _POOLED)
    of_examples = {source: weight for source, weight in weights.items() if source in evidence.SOURCES and weight > 0}
    for source, weight in of_examples.items():
        weights[source] += pooled * weight / sum(of_examples.values())
    if not of_examples:
        weights["its examples"] = pooled
    return {_SOURCES.get(source, source): weight for source, weight in weights.items()}


def explain(bench: Workbench, db: Connection, image_id: int, tags: Sequence[str]) -> dict[str, Explanation]:
    """An explanation for each of the tags that has an active model; none if the image has no vector."""
    stored = feature_sets.active(db)
    if stored is None or not len(own := vectors.read(db, stored, [image_id])[1]):
        return {}
    population = vectors.population(db, stored.id)
    count = neighbour_count(min(population, MAX_SAMPLE))
    neighbours = _nearest_in_sample(bench.samples.current(db, stored), image_id, own[0], count)
    around = evidence.of_images(db, np.array([image_id, *neighbours]))
    in_files = parts.files_of(db, neighbours).keys()
    explained = {}
    for tag in tags:
        if (model := model_versions.active(db, tag)) is None:
            continue
        rows = around[around["tag_id"] == model.tag_id]
        direct = rows["image_id"] == image_id
        voters = set(rows["image_id"][~direct & (rows["strength"] > 0)].tolist())
        voters |= in_files & model.positives  # a file's keyword counts for the parts that training found it on
        ids, examples = vectors.read(db, stored, [image for image in model.positives if image != image_id])
        nearest = ids[np.argsort(np.linalg.norm(examples - own, axis=1))[:SHOWN_EXAMPLES]].tolist()
        keys = images.keys(db, nearest)
        explained[tag] = Explanation(
            {evidence.SOURCES[row["source"]]: float(row["strength"]) for row in rows[direct]},
            model.source_weights,
            votes=len(voters),
            neighbours=len(neighbours),
            expected_votes=round(len(neighbours) * model.examples / population, 2),
            similar_examples=[keys[image] for image in nearest if image in keys],
        )
    return explained


def _nearest_in_sample(sample: Sample, image_id: int, vector: Vectors, count: int) -> list[int]:
    """Training counts its votes in the sample, so an explanation does too."""
    lengths = np.sqrt(np.einsum("ij,ij->i", sample.vectors, sample.vectors)).clip(1e-12)
    nearest = sample.ids[np.argsort(-(sample.vectors @ vector) / lengths, kind="stable")]
    return [int(image) for image in nearest[nearest != image_id][:count]]
