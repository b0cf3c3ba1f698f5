"""tagrel.search_requests and tagrel.shortlists, as workers see them. 48_shortlists.sql has the rules."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from tagrel_index.scoring.sought import Detail, Shortlist, Sought
from tagrel_index.store.database.connection import array_literal, first, run

# An array is sent as a header, and then each element after its length.
_HEADER_BYTES = 20
_NUMBER = np.dtype([("length", ">i4"), ("number", ">f8")])


class Request(NamedTuple):
    id: int
    feature_set_id: int
    sought: Sought
    wanted: int


def next_request(db: Connection, home: str) -> Request | None:
    """The oldest that is still waited for, and that this home has not answered."""

    def unpack(
        id: int, set_id: int, direction: memoryview, detail: list[str] | None, share: float, reach: float, wanted: int
    ) -> Request:
        numbers = np.frombuffer(direction, _NUMBER, offset=_HEADER_BYTES)["number"].astype(np.float64)
        planes = np.array([np.frombuffer(plane.encode(), np.uint8) == ord("1") for plane in detail or ()])
        return Request(id, set_id, Sought(numbers, Detail(planes, reach, share) if detail else None), wanted)

    sql = """
        select id, feature_set_id as set_id, array_send(direction) as direction, detail::text[] as detail,
            whole_share as share, tagrel._detail_reach() as reach, wanted
        from tagrel.search_requests r
        where asked_at > clock_timestamp() - tagrel._search_patience() and not exists (
            select from tagrel.shortlists s where s.digest = r.digest and s.home = :home and s.request_id >= r.id)
        order by id limit 1
    """
    return first(db, unpack, sql, home=home)


def answer(db: Connection, request: Request, home: str, searched: Collection[int], found: Shortlist) -> None:
    """`searched` are the stamps of the ranges in which `found` are the best."""
    sql = """
        insert into tagrel.shortlists as s
            (digest, home, request_id, wanted, searched, ids, scores, stamps, best_left_out)
        select digest, :home, id, wanted, :searched, :ids, :scores, :stamps, :best_left_out
        from tagrel.search_requests where id = :id
        on conflict (digest, home) do update
        set (request_id, wanted, searched, ids, scores, stamps, best_left_out, written_at) = (
            excluded.request_id, excluded.wanted, excluded.searched, excluded.ids, excluded.scores, excluded.stamps,
            excluded.best_left_out, excluded.written_at)
        where s.request_id < excluded.request_id
    """
    run(
        db,
        sql,
        id=request.id,
        home=home,
        searched=array_literal(searched),
        ids=array_literal(found.ids.tolist()),
        scores=array_literal(found.scores.tolist()),
        stamps=array_literal(found.stamps.tolist()),
        best_left_out=found.best_left_out,
    )
