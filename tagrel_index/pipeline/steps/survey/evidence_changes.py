"""How much each tag's evidence differs between two states, which is what makes a tag due for training."""

from collections import Counter, defaultdict
from collections.abc import Container
from typing import Any

from tagrel_index.store.vocabulary.evidence import Evidence
from tagrel_index.store.vocabulary.tag_surveys import Counts

_TOTALS = {
    "owner": "owner_tags",
    "click": "clicked",
    "search": "searched",
    "judgment": "judgments",
    "caption": "captioned",
}


def count_changes(old: Evidence, new: Evidence, new_pixels: Container[int]) -> dict[int, Counts]:
    """The changes for each tag's id. All the evidence about an image with new pixels counts as changed."""
    counts: defaultdict[int, dict[str, Any]] = defaultdict(lambda: dict.fromkeys(Counts._fields, 0))
    for statement in old.keys() | new.keys():
        tag_id, source, image_id = statement
        was, now = old.get(statement), new.get(statement)
        if was == now and image_id not in new_pixels:
            continue
        own = counts[tag_id]
        own[_TOTALS[source]] += (now is not None) - (was is not None)
        if source == "judgment":
            own["judgment_changes"] += 1
        elif was is None or now is None or image_id in new_pixels:
            own["evidence_changes"] += 1
        elif source != "owner":  # a tag's place among the image's others changes nothing that a training sees
            own["evidence_changes"] += abs(now - was) / max(now, was)
    examples = _examples(new)
    examples.subtract(_examples(old))
    return {tag_id: Counts(**own | {"examples": examples[tag_id]}) for tag_id, own in counts.items()}


def images_with_evidence(evidence: Evidence) -> int:
    return len({statement.image_id for statement in evidence})


def _examples(evidence: Evidence) -> Counter[int]:
    """For each tag, how many images have evidence for it and no judgment against it."""
    given = {(tag_id, image_id) for tag_id, _, image_id in evidence}
    rejected = {(tag_id, image_id) for (tag_id, _, image_id), strength in evidence.items() if strength < 0}
    return Counter(tag_id for tag_id, _ in given - rejected)
