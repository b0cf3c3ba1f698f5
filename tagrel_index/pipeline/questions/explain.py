"""Why an image has its score for a tag."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evidence.collection import MAX_SAMPLE
from tagrel_index.evidence.neighbours import neighbour_count
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.questions.lookup import similar_images
from tagrel_index.store import (
    evidence,
    feature_sets,
    images,
    models,
    vectors,
)

SHOWN_EXAMPLES = 3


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
        phrases = {
            "owner": "its owner's tag number {:.0f}",
            "click": "{:,.0f} clicks",
            "search": "search relevance {:.2f}",
        }
        parts = [phrases[source].format(self.evidence[source]) for source in phrases if source in self.evidence]
        if self.source_weights.keys() != {"name"}:
            parts.append(
                f"{self.votes} of {self.neighbours} neighbours vote for it ({self.expected_votes:.1f} by chance)"
            )
        weights = ", ".join(f"{source} {weight:.2f}" for source, weight in self.source_weights.items() if weight)
        return "; ".join([*parts, f"learned from {weights}"])


def explain(bench: Workbench, db: Connection, image_id: int, tags: Sequence[str]) -> dict[str, Explanation]:
    """An explanation for each of the tags that has an active model; none if the image has no vector."""
    stored = feature_sets.active(db)
    if stored is None or not len(own := vectors.read(db, stored, [image_id])[1]):
        return {}
    population = vectors.population(db, stored.id)
    count = neighbour_count(min(population, MAX_SAMPLE))
    neighbours = [image for image, _, _ in similar_images(bench, db, image_id, count, in_sample=True)]
    around = evidence.of_images(db, np.array([image_id, *neighbours]))
    explained = {}
    for tag in tags:
        if (model := models.active(db, tag)) is None:
            continue
        rows = around[around["tag_id"] == model.tag_id]
        direct = rows["image_id"] == image_id
        ids, examples = vectors.read(db, stored, [image for image in model.positives if image != image_id])
        nearest = ids[np.argsort(np.linalg.norm(examples - own, axis=1))[:SHOWN_EXAMPLES]].tolist()
        keys = images.keys(db, nearest)
        explained[tag] = Explanation(
            {evidence.SOURCES[row["source"]]: float(row["strength"]) for row in rows[direct]},
            model.source_weights,
            votes=len(set(rows["image_id"][~direct & (rows["strength"] > 0)].tolist())),
            neighbours=len(neighbours),
            expected_votes=round(len(neighbours) * model.examples / population, 2),
            similar_examples=[keys[image] for image in nearest if image in keys],
        )
    return explained
