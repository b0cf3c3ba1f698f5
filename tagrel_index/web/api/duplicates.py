"""Groups of copies: listing them, keeping one image of a group, and saying that an image is no copy."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from tagrel_index.store.search import copies
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import MAX_ROWS, Key, Limit, Offset, Page, Posted, next_page
from tagrel_index.web.wording import counted, listing

router = APIRouter(tags=["duplicates"])

NAMED_ITEMS = 5


class Copies(BaseModel):
    group_id: int
    images: list[str]


class Duplicates(Page):
    results: list[Copies]


class Keeping(Posted):
    key: Key
    remove: list[Key] | None = Field(default=None, max_length=MAX_ROWS, description="Default: all of its copies.")


class KeepingPreview(BaseModel):
    summary: str = Field(description="What would happen, in sentences for a person.")
    remove: list[str]


class Kept(BaseModel):
    removed: int


class Separation(Posted):
    images: list[Key] = Field(min_length=1, max_length=MAX_ROWS, description="They stay copies of each other.")
    separate: bool = Field(default=True, description="False takes it back, and they are compared again.")


class Separated(BaseModel):
    image: str
    others: list[str] = Field(description="The images that it is no copy of.")


class Separations(Page):
    results: list[Separated]


@router.get("/duplicates")
def duplicates(
    request: Request, backend: Shared, key: Key | None = None, limit: Limit = 20, offset: Offset = 0
) -> Duplicates:
    """Groups of copies: resized, re-encoded, turned or slightly cropped. With a key, the group of that image."""
    with backend.reading() as db:
        found = copies.listed(db, key, limit + 1, offset)
    return Duplicates(
        results=[Copies(**row._asdict()) for row in found[:limit]], next=next_page(request, found, limit, offset)
    )


@router.get("/duplicates/keep")
def preview_keeping(backend: Shared, key: Key) -> KeepingPreview:
    """What keeping only this image of its group would remove. Nothing is changed."""
    with backend.reading() as db:
        spare = copies.spare(db, key)
    return KeepingPreview(summary=_in_words(key, spare), remove=[row.image for row in spare])


@router.post("/duplicates/keep")
def keep_copy(backend: Shared, asked: Keeping) -> Kept:
    """Remove an image's copies, and give it their tags, captions, clicks and judgments. A file on disk stays."""
    with backend.writing() as db:
        return Kept(removed=copies.keep(db, asked.key, asked.remove))


@router.get("/duplicates/separate")
def list_separated(request: Request, backend: Shared, limit: Limit = 100, offset: Offset = 0) -> Separations:
    """The images that a person has said are no copies."""
    with backend.reading() as db:
        found = copies.separated(db, limit + 1, offset)
    return Separations(
        results=[Separated(**row._asdict()) for row in found[:limit]], next=next_page(request, found, limit, offset)
    )


@router.post("/duplicates/separate", status_code=204)
def separate_images(backend: Shared, asked: Separation) -> None:
    """Say for good that these images are no copies of the rest of their group, or undo that."""
    with backend.writing() as db:
        copies.separate(db, asked.images, asked.separate)


def _in_words(key: str, spare: list[copies.Spare]) -> str:
    if not spare:
        return f"“{key}” has no copy that could be removed."
    said = [f"“{key}” is kept, and {counted(len(spare), 'other image')} will be removed. This cannot be undone."]
    given = {"owner tag": sum(row.owner_tags for row in spare), "judgment": sum(row.judgments for row in spare)}
    if words := listing([counted(number, noun) for noun, number in given.items() if number]):
        said.append(f"It takes over {words}, but no drawn box, and no second value of a field.")
    if emptied := sorted({row.emptied_item for row in spare if row.emptied_item}):
        named = listing(emptied) if len(emptied) <= NAMED_ITEMS else counted(len(emptied), "item")
        said.append(f"That leaves {named} without a picture.")
    if any(row.returns for row in spare):
        said.append("Your own files and tables are not changed, so delete the copies there too, or they will return.")
    return " ".join(said)
