"""Who may read, and who may administer."""

import hmac
from enum import IntEnum

from fastapi import Request
from pydantic import SecretStr

from tagrel_index.settings import Settings

COOKIE = "tagrel_session"


class Right(IntEnum):
    NONE = 0
    READ = 1
    ADMINISTER = 2


def tokens_in_use(settings: Settings) -> bool:
    return bool(settings.admin_token or settings.read_token)


def right_of(request: Request, settings: Settings) -> Right:
    """With no token set the server is on loopback, and whoever reaches it owns the collection."""
    if not tokens_in_use(settings):
        return Right.ADMINISTER
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    session = session_for(token.strip()) if scheme.lower() == "bearer" else request.cookies.get(COOKIE, "")
    return right_of_session(session, settings)


def session_for(token: str) -> str:
    """What a browser keeps in place of the token. Changing the token ends its sessions."""
    return hmac.new(token.encode(), b"tagrel session", "sha256").hexdigest()


def right_of_session(session: str, settings: Settings) -> Right:
    def matches(token: SecretStr | None) -> bool:
        return bool(token and hmac.compare_digest(session.encode(), session_for(token.get_secret_value()).encode()))

    if matches(settings.admin_token):
        return Right.ADMINISTER
    return Right.READ if matches(settings.read_token) else Right.NONE
