"""tagrel.tokens and tagrel.sessions: people's own tokens, and signed-in browsers. Only digests are kept."""

import secrets
from datetime import datetime
from hashlib import sha256
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import first, rows, run

PREFIX = "tagrel_"
SESSION_DAYS = 30
Role = Literal["reader", "reviewer", "admin"]


class Token(NamedTuple):
    id: int
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class Session(NamedTuple):
    """A signed-in browser. A person's token gives it `name` and `role`; a token from the settings gives it `seal`."""

    name: str | None
    role: Role | None
    seal: memoryview | None


_TOKENS = f"select {', '.join(Token._fields)} from tagrel.tokens"


def digest(secret: str) -> bytes:
    return sha256(secret.encode()).digest()


def issue(db: Connection, name: str, role: Role) -> str:
    """A new token, which cannot be read again."""
    token = PREFIX + secrets.token_urlsafe(32)
    sql = "insert into tagrel.tokens (name, role, digest) values (:name, :role, :digest)"
    run(db, sql, name=name.strip(), role=role, digest=digest(token))
    return token


def revoke(db: Connection, name: str) -> int:
    """End all of a person's tokens and sessions. Returns how many tokens that was."""
    return run(db, "update tagrel.tokens set revoked_at = now() where name = :name and revoked_at is null", name=name)


def listed(db: Connection) -> list[Token]:
    return rows(db, Token, f"{_TOKENS} order by name, id")


def valid(db: Connection, token: str) -> Token | None:
    return first(db, Token, f"{_TOKENS} where digest = :digest and revoked_at is null", digest=digest(token))


def open_session(db: Connection, cookie: str, token_id: int | None, seal: bytes | None) -> None:
    run(db, "delete from tagrel.sessions where expires_at < now()")
    sql = "insert into tagrel.sessions values (:digest, :token_id, :seal, now() + make_interval(days => :days))"
    run(db, sql, digest=digest(cookie), token_id=token_id, seal=seal, days=SESSION_DAYS)


def session(db: Connection, cookie: str) -> Session | None:
    sql = """
        select name, role, seal from tagrel.sessions s left join tagrel.tokens t on t.id = token_id
        where s.digest = :digest and expires_at > now() and revoked_at is null
    """
    return first(db, Session, sql, digest=digest(cookie))


def end_session(db: Connection, cookie: str) -> None:
    run(db, "delete from tagrel.sessions where digest = :digest", digest=digest(cookie))
