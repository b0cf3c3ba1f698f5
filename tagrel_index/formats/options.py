"""The options that say how to read a file when guessing is not enough. Most fields are flags of the same name."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tagrel_index.errors import InputError

FORMATS = ("csv", "tsv", "json", "jsonl", "xlsx", "xml", "wide", "clickture", "webupv", "lemmtags", "concepts")
NAMED_MARKS = {"space": " ", "tab": "\t", "\\t": "\t"}  # the separators that are hard to type


@dataclass
class ReadOptions:
    format: str | None = None  # --format: one of FORMATS; None goes by the file's name and first bytes
    columns: dict[str, str] = field(default_factory=dict)  # --column FIELD=HEADER (or =NUMBER; FIELD= for none)
    no_header: bool = False  # --no-header: the first row is data, and the columns come in their plain order
    separator: str | None = None  # --separator: the character between cells, or "tab" or "space"
    list_separator: str | None = None  # --list-separator: between the tags of one cell, or "space" or "none"
    decimal: str | None = None  # --decimal: "." or ",", which settles whether 1.000 is one or a thousand
    encoding: str | None = None  # --encoding: a Python codec name, such as cp1252
    sheet: str | None = None  # --sheet: the name, or number from 1, of a workbook's sheet
    ids: str | None = None  # --ids: the file of image ids that goes line for line with a WebUPV file
    folder_tags: bool | None = None  # --folder-tags: when reading a folder, the names of its subfolders are tags too
    on_bad_row: Callable[[InputError], None] | None = None  # --skip-bad-rows: gets each refusal; None raises it
    exclude: tuple[str, ...] = ()  # --exclude: when reading a folder, the patterns of what to leave out
    about: str = "image"  # what each row is about, as an error calls it
    verbatim: bool = False  # the cells are to be written back, so they keep their leading spaces and their digits
    column_prefix: str = ""  # "captions." where several tables are read, and --column has to say which one it means

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding}: no such encoding; try utf-8, cp1251 or shift_jis") from None

    def column_flag(self, field: str) -> str:
        return f"--column {self.column_prefix}{field}"

    def refuse(self, where: str, cause: object) -> None:
        """Raise, or report and go on when the user asked to skip bad rows."""
        error = InputError(f"{where}: {cause}")
        if self.on_bad_row is None:
            raise error from None
        self.on_bad_row(error)
