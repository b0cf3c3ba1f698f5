"""A trained vocabulary as one file: a ZIP archive of vocabulary.json and the stored bytes of each model.

  vocabulary.json   `format` (1), `features`, `tags`, `blocked`, `aliases`, `parents`, `fields`, `not_fields`, `terms`
                    and `restrictions`.
  models/0, ...     The model of each of `tags`, in the format of scoring/blob.py.
  codebook, grid    What the features fitted to the images, if anything.

A file may have 100,000 tags, and unpack to 64 MB for a part and 8 GB in all. Nothing is unpacked to disk, and no part
is read past its limit.
"""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Annotated, Literal
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from tagrel_index.errors import InputError
from tagrel_index.limits import MAX_QUERY_CHARACTERS, MAX_TAG_CHARACTERS, MAX_VECTOR_WIDTH

FORMAT = 1
CONTENTS = "vocabulary.json"
MAX_TAGS = 100_000
MAX_PART_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 8 << 30

Fitted = Literal["codebook", "grid"]
"""What a feature set learns from a collection's images, and its models then depend on."""
Tag = Annotated[str, Field(max_length=MAX_TAG_CHARACTERS, pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Text = Annotated[str, Field(max_length=5000, pattern=r"^[^\x00]+$")]


class Features(BaseModel):
    name: Text
    identity: Text
    width: int = Field(ge=1, le=MAX_VECTOR_WIDTH)
    fitted: list[Fitted]


class LearnedTag(BaseModel):
    tag: Tag
    description: Annotated[Text, Field(max_length=MAX_QUERY_CHARACTERS)] | None
    starter: bool
    """Whether it came from the starter vocabulary or the thesaurus, and nobody asked for it."""
    examples: int = Field(ge=0, lt=2**31)
    written_odds: float = Field(gt=1e-30, lt=1e30)
    trained_at: AwareDatetime


class ListedField(BaseModel):
    field: Tag
    tags: list[Tag] | None
    """None means every tag spelled field:value."""


class ListedTerm(BaseModel):
    id: Annotated[Text, Field(max_length=MAX_QUERY_CHARACTERS)]
    labels: list[tuple[Tag, Annotated[str, Field(pattern=r"^[a-z0-9-]{0,50}$")], bool]] = Field(min_length=1)
    """Each with its language, and whether it is preferred."""
    broader: list[Text]


class Contents(BaseModel):
    format: int
    features: Features
    tags: list[LearnedTag] = Field(min_length=1, max_length=MAX_TAGS)
    blocked: list[Tag] = Field(max_length=MAX_TAGS)
    aliases: list[tuple[Tag, Tag]] = Field(max_length=MAX_TAGS)
    parents: list[tuple[Tag, Tag]] = Field(max_length=MAX_TAGS)
    fields: list[ListedField] = Field(max_length=MAX_TAGS)
    not_fields: list[Tag] = Field(max_length=MAX_TAGS)
    terms: list[ListedTerm] = Field(default=[], max_length=MAX_TAGS)
    restrictions: list[tuple[Tag, Literal["search_only", "off"], bool]] = Field(default=[], max_length=MAX_TAGS)
    """Each with whether it holds for the tag's branch."""


class _Stamp(BaseModel):
    format: int


def write_vocabulary(file: IO[bytes], contents: Contents, fitted: Iterable[bytes], models: Iterable[bytes]) -> None:
    """`fitted` and `models` are in the order in which `contents` lists them."""
    with ZipFile(file, "w") as archive:
        archive.writestr(CONTENTS, contents.model_dump_json(indent=1), ZIP_DEFLATED)
        for part, content in zip(contents.features.fitted, fitted, strict=True):
            archive.writestr(part, content)
        for place, content in enumerate(models):
            archive.writestr(f"models/{place}", content)


class VocabularyFile:
    """Raises InputError with the cause. The caller knows the file's name."""

    def __init__(self, file: IO[bytes]) -> None:
        with _damage_as("it is not a file that `tagrel models export` wrote, or it is cut short"):
            self._archive = ZipFile(file)
        if sum(part.file_size for part in self._archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB")
        text = self._read(CONTENTS).removeprefix(b"\xef\xbb\xbf")
        try:
            if (written := _Stamp.model_validate_json(text).format) > FORMAT:
                raise InputError(f"it has format {written}, and this tagrel reads up to {FORMAT}; upgrade tagrel")
            self.contents = Contents.model_validate_json(text)
        except ValidationError as error:
            mistake = error.errors()[0]
            where = ".".join(map(str, mistake["loc"])) or "as a whole"
            raise InputError(f"its {CONTENTS} is wrong ({where}): {mistake['msg']}") from None

    def fitted(self, part: Fitted) -> bytes | None:
        return self._read(part) if part in self.contents.features.fitted else None

    def model(self, place: int) -> bytes:
        """The stored model of the tag at this place in `contents.tags`."""
        return self._read(f"models/{place}")

    def _read(self, name: str) -> bytes:
        try:
            part = self._archive.getinfo(name)
        except KeyError:
            raise InputError(f"it is not a whole vocabulary: the archive has no {name}") from None
        if part.file_size > MAX_PART_BYTES:
            raise InputError(f"its part {name} is larger than the limit of {MAX_PART_BYTES >> 20} MB")
        if part.compress_type > ZIP_DEFLATED:  # zipfile would unpack the other methods without a bound
            raise InputError(f"its part {name} is packed by another method than Deflate")
        with _damage_as(f"its part {name} is damaged"), self._archive.open(part) as stream:
            return stream.read(part.file_size + 1)


@contextmanager
def _damage_as(cause: str) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{cause} ({error})") from None
