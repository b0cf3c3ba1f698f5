"""tagrel.presses: what a reviewer does on a card. Each press counts once, however often it is sent."""

from sqlalchemy import Connection

from tagrel_index.store.database.connection import lock, run
from tagrel_index.store.review import card_states, judgments

DAYS_KEPT = 30
_OWN = "(reviewer, id) = (:reviewer, :id)"


def begin(db: Connection, reviewer: str, press: str) -> bool:
    """Record a press. Returns false if it has arrived before, and so must not be acted on again."""
    lock(db, f"reviewer {reviewer}")  # Two tabs may send the same presses at once, and their order must hold.
    sql = "insert into tagrel.presses (reviewer, id) values (:reviewer, :id) on conflict do nothing"
    return run(db, sql, reviewer=reviewer, id=press) > 0


def _withdraw(db: Connection, reviewer: str, press: str, key: str, tags: list[str]) -> None:
    sql = f"""
        with own as (
            select id, tag, relevant, judged_at, box from tagrel._all_judgments
            where image_key = :key and reviewer = :reviewer
              and name in (select tagrel._name(unnest(cast(:tags as text[]))))
        ), deleted as (delete from tagrel.judgments where id in (select id from own))
        update tagrel.presses set withdrawn = (select coalesce(jsonb_agg(own), '[]') from own) where {_OWN}
    """
    run(db, sql, reviewer=reviewer, id=press, key=key, tags=tags)


def say(db: Connection, reviewer: str, press: str, key: str, tag: str, answer: judgments.Answer | None) -> None:
    """Make `answer` the reviewer's word on a card: on its own tag, or a yes to another value of its field.

    Without one, the card is left unanswered. Either way a value that the reviewer chose on it before is withdrawn.
    """
    [before] = card_states.of(db, reviewer, [(key, tag)])
    if stale := ([] if answer else [tag]) + ([before.instead] if before.instead else []):
        _withdraw(db, reviewer, press, key, stale)
    if answer is None:
        return
    newest = judgments.newest_id(db)
    ids = judgments.add(db, reviewer, [answer]).ids
    # In a field that tagrel only recognised, a yes to another value does not overrule a person by itself.
    if answer.tag != tag and card_states.of(db, reviewer, [(key, tag)])[0].kind != "rejected":
        ids += judgments.add(db, reviewer, [judgments.Answer(key, tag, False)]).ids
    added = [own for own in ids if own > newest]  # A repeated answer has the id of the earlier one.
    run(db, f"update tagrel.presses set added = :added where {_OWN}", reviewer=reviewer, id=press, added=added)


def undo(db: Connection, reviewer: str, press: str, key: str) -> None:
    """What it withdrew comes back under its old id, and so takes its old place among other people's answers."""
    own = {"reviewer": reviewer, "id": press, "key": key}
    run(db, f"delete from tagrel.judgments where id in (select unnest(added) from tagrel.presses where {_OWN})", **own)
    sql = f"""
        insert into tagrel.judgments (id, image_key, tag, relevant, reviewer, judged_at, box)
        select j.id, :key, j.tag, j.relevant, :reviewer, j.judged_at, j.box
        from (select withdrawn from tagrel.presses where {_OWN}) press,
            jsonb_populate_recordset(null::tagrel._all_judgments, withdrawn) j
        on conflict (id) do nothing
    """
    run(db, sql, **own)


def forget_old(db: Connection, reviewer: str) -> None:
    sql = "delete from tagrel.presses where reviewer = :reviewer and pressed_at < now() - make_interval(days => :days)"
    run(db, sql, reviewer=reviewer, days=DAYS_KEPT)
