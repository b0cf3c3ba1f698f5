"""A search that is asked again is answered from memory, and only while nothing can have changed."""

import time
from unittest.mock import Mock

import pytest
from sqlalchemy import text

from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.database.snapshots import Snapshot
from tagrel_index.store.review import tokens
from tagrel_index.store.search import searches
from tagrel_index.web.recent_reads import RecentReads
from tests.service import eventually


@pytest.mark.parametrize(
    ("horizon", "running", "but_for", "expected"),
    [
        (10, {7}, [], True),
        (10, set(), [], False),  # an old transaction has ended, and the horizon has not moved
        (11, {7}, [], False),
        (11, {7}, [10], True),
        (12, {7, 10}, [11], True),
        (12, {7}, [11], False),
        (9, {7}, [], False),  # the server was restored from a backup
    ],
)
def test_a_snapshot_knows_whether_a_transaction_has_ended(horizon, running, but_for, expected):
    assert Snapshot(horizon, frozenset(running)).follows(Snapshot(10, frozenset({7})), but_for) is expected


def test_a_kept_answer_outlasts_other_searches_and_no_write(client, trained, monkeypatch):
    monkeypatch.setattr(searches, "find", Mock(wraps=searches.find))
    limits = iter(range(1, 10**6))

    def found(tag, limit=3):
        page = client.get("/api/v1/search", params={"tag": tag, "limit": limit}).raise_for_status().json()
        return [hit["image"] for hit in page["results"]]

    def is_kept():
        best = found("red")
        found("blue", next(limits) % 20 + 1)  # which writes a bookmark
        searches.find.reset_mock()
        return found("red") == best and not searches.find.called

    with trained.engine.begin() as db:
        first, *others = found("red")
        db.execute(text("insert into tagrel.judgments values (:key, 'red', false)"), {"key": first})
        trained.sql("select pg_current_xact_id()")  # a later transaction ends first
        eventually(is_kept)  # autovacuum may write in between
    assert found("red")[:2] == others


def test_searches_that_waited_share_an_answer_that_was_read_after_they_asked(trained):
    recent, count = RecentReads(), "select count(*) from tagrel.judgments"

    def judge_and_read(question):
        """Returns a moment between the write and the read."""
        trained.sql("insert into tagrel.judgments values ('red/0', 'red', true)")
        between = time.monotonic()
        with autocommit(trained.engine) as db:
            recent.answer(db, question, lambda: trained.value(count))
        return between

    asked = judge_and_read("judgments")
    assert recent.known_since(asked, "judgments") == 1
    assert recent.known_since(time.monotonic(), "judgments") is None  # nobody has looked since
    later = judge_and_read("another question")
    assert recent.known_since(later, "judgments") is None
    assert recent.known_since(asked, "judgments") == 1  # It was asked before the second write.


def test_a_kept_page_is_neither_another_visitors_nor_for_a_revoked_token(client, trained):
    with trained.engine.begin() as db:
        headers = {name: {"Authorization": f"Bearer {tokens.issue(db, name, 'reviewer')}"} for name in ("ann", "bo")}
    for name in ("ann", "ann", "bo", "ann"):
        page = client.get("/?tag=red", headers=headers[name])
        assert f'data-reviewer="{name}"' in page.text
        assert (page.headers["cache-control"], page.headers["content-type"]) == ("no-store", "text/html; charset=utf-8")
    with trained.engine.begin() as db:
        tokens.revoke(db, "ann")
    assert client.get("/?tag=red", headers=headers["ann"]).status_code == 401
