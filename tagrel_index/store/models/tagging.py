"""tagrel.tagging: how complete and how wrong the collection's tags are estimated to be."""

import json
from dataclasses import asdict
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.evidence.tagging import Tagging
from tagrel_index.store.database import stored_settings
from tagrel_index.store.database.connection import rows, run, value

_CHANGES = "(select coalesce(sum(evidence_changes), 0) from tagrel.tag_surveys)"


class Estimate(NamedTuple):
    field: str | None
    """None for the tags that are in no field."""
    written: float
    wrong: float
    selective: bool

    def in_words(self) -> str:
        habit = ", mostly where their subject is prominent" if self.selective else ""
        return (
            f"about {self.written:.0%} of true tags are written{habit}, and {self.wrong:.0%} of written ones are wrong"
        )


def listed(db: Connection) -> list[Estimate]:
    return rows(db, Estimate, "select * from tagrel.tagging order by field nulls first")


def of_free_tags(db: Connection, set_id: int) -> Tagging | None:
    """None if there is no estimate yet, or if twice the share of all examples has changed that retrains one tag."""
    sql = f"""
        select tagging from tagrel.feature_sets where id = :id
        and abs({_CHANGES} - tagging_changes) <= :share * (select sum(examples) from tagrel.tag_surveys)
    """
    stored = value(db, sql, id=set_id, share=2 * stored_settings.read(db).retrain_after_change)
    # An estimate with no `rates_shift` is from a release that read weak models as careless owners.
    return None if stored is None or "rates_shift" not in stored else Tagging(**stored)


def write(db: Connection, set_id: int, tagging: Tagging) -> None:
    sql = f"update tagrel.feature_sets set tagging = :tagging, tagging_changes = {_CHANGES} where id = :id"
    run(db, sql, id=set_id, tagging=json.dumps(asdict(tagging)))


def forget(db: Connection) -> None:
    """For when tags have entered or left a field."""
    run(db, "update tagrel.feature_sets set tagging = null, tagging_changes = null where tagging is not null")
