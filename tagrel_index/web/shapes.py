"""The types that several routes share."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from fastapi import Query, Request
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from tagrel_index.boxes import Box
from tagrel_index.limits import MAX_CAPTION_CHARACTERS, MAX_KEY_BYTES, MAX_QUERY_CHARACTERS, MAX_TAG_CHARACTERS
from tagrel_index.web.advice import Refusal

MAX_ROWS = 10_000
MAX_PAGE = 1000

T = TypeVar("T")


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("it must not hold a NUL character")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it must not be blank")
    return _storable(text)


def _filled(texts: list[str]) -> list[str]:
    """A form sends its empty fields too."""
    return [text for text in dict.fromkeys(texts) if text.strip()]


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


Key = Annotated[str, Field(min_length=1, max_length=MAX_KEY_BYTES), AfterValidator(_storable)]
Tag = Annotated[str, Field(max_length=MAX_TAG_CHARACTERS), AfterValidator(_not_blank)]
Phrase = Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS), AfterValidator(_not_blank)]
Words = Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS), AfterValidator(_storable)]
Caption = Annotated[str, Field(max_length=MAX_CAPTION_CHARACTERS), AfterValidator(_not_blank)]
Edges = Annotated[
    list[float],
    AfterValidator(lambda edges: list(Box.checked(edges))),
    Field(description="xmin, ymin, xmax and ymax, in fractions of the upright picture's width and height."),
]
BoxText = Annotated[str, Field(max_length=200), AfterValidator(lambda edges: str(Box.checked(edges)))]
OneOrMany = Annotated[list[T], Field(min_length=1, max_length=MAX_ROWS), BeforeValidator(_as_list)]
Conditions = Annotated[
    list[Annotated[str, Field(max_length=1000), AfterValidator(_storable)]],
    Field(max_length=100, description="COLUMN=VALUE of the catalogue, or with !=, ~, < or >. Repeat it for more."),
    AfterValidator(_filled),
]
Where = Annotated[Conditions, Query(default_factory=list)]
OnlyKeys = Annotated[list[Key] | None, Query(max_length=MAX_PAGE, description="Only these; repeat it for more.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Name = Annotated[str, Field(max_length=160), AfterValidator(_not_blank)]
PageNumber = Annotated[int, Field(ge=1, le=10**6)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


class Posted(BaseModel):
    """The body of a request. An unknown field is refused: ignoring a misspelled one would do what nobody meant."""

    model_config = ConfigDict(extra="forbid")


class Problem(BaseModel):
    detail: str = Field(description="The cause, in one line.")


class Page(BaseModel):
    next: str | None = Field(description="The address of the next page; null on the last.")


def next_page(request: Request, found: Sequence[object], limit: int, offset: int) -> str | None:
    """The address of the next page. The caller fetches one row more than `limit`, which shows whether there is one."""
    if len(found) <= limit:
        return None
    return f"{request.url.path}?{request.url.include_query_params(offset=offset + limit).query}"


def no_image(key: str) -> Refusal:
    return Refusal(404, f"there is no image {key!r}", f"There is no image “{key}”. It may have been deleted.")
