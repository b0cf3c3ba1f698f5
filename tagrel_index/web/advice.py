"""An error as a person should read it: a plain sentence, and where it helps, a link that leads on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from tagrel_index.store.database.connection import DATABASE_ERRORS
from tagrel_index.web.wording import sentence


class Link(NamedTuple):
    label: str
    address: str


class Advice(NamedTuple):
    text: str
    link: Link | None = None


class Refusal(HTTPException):
    """An error whose cause is written for programs, and which has other words or a link for people."""

    def __init__(self, status: int, cause: str, text: str | None = None, link: Link | None = None) -> None:
        super().__init__(status, cause)
        self.advice = Advice(text or sentence(cause), link)


# What people call the parameters whose names would mean nothing to them.
_NAMES = {"q": "search", "text": "phrase", "not": "tag", "tags": "tag", "key": "image", "id": "number"}


def advise(error: Exception, status: int, cause: str) -> Advice:
    """`status` and `cause` are what a program would be told."""
    if isinstance(error, Refusal):
        return error.advice
    if isinstance(error, RequestValidationError):
        return Advice(_mistake_in_words(error.errors()[0]))
    if cause == "Not Found":
        return Advice("There is no page at this address.")
    if isinstance(error, DATABASE_ERRORS) and status < 500:
        # The database's hint names a command or a view, which somebody on a page cannot use.
        diagnosis = getattr(getattr(error, "orig", error), "diag", None)
        cause = getattr(diagnosis, "message_primary", None) or cause
    return Advice(sentence(cause))


def _mistake_in_words(mistake: Mapping[str, Any]) -> str:
    """`mistake` is one of pydantic's errors."""
    field = next(step for step in reversed(mistake["loc"]) if isinstance(step, str))
    name, context = _NAMES.get(field, field.replace("_", " ")), mistake.get("ctx", {})
    match mistake["type"]:
        case "missing":
            return f"The {name} is missing."
        case "string_too_short":
            return f"The {name} must not be blank."
        case "string_too_long":
            return f"The {name} is too long: it may have {context['max_length']:,} characters."
        case "too_long":
            return f"That is too many at once: the limit is {context['max_length']:,}."
        case "value_error":
            cause = str(context["error"])
            return sentence(f"The {name} {cause.removeprefix('it ')}" if cause.startswith("it ") else cause)
    return sentence(f"The {name} is not valid: it {mistake['msg'].removeprefix('Input ')}")
