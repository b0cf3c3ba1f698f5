"""Which column of a thesaurus holds what."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.tables.headers import folded
from tagrel_index.formats.tables.layout import TITLE_ROWS, Table

# Each field's headers, the most telling first. They may have `skos:` before them, and a plural's s after them.
_NAMES = {
    "id": """termid conceptid subjectid tagid id identifier uri termuri concepturi notation code termnumber termno
        termnr number""",
    "label": """preferredterm preferredlabel preflabel preferredname term termname label descriptor name tag keyword
        child heading subject concept title begriff benennung terme termino""",
    "broader": """broaderid broadertermid parentid parenttermid broaderuri parentcode broadernumber broaderno
        broadernr parentnumber parentno parentnr broader broaderterm broaderconcept broaderlabel bt parent parentterm
        parenttag parentname oberbegriff termegenerique""",
    "variants": """variant variantterm altlabel alternativelabel alternativeterm alternateterm alternativename
        nonpreferredterm usedfor usefor uf synonym alias aliase hiddenlabel synonyme""",
    "language": "language lang languagecode sprache langue",
}
_LANGUAGES = {
    **{"english": "en", "german": "de", "deutsch": "de", "french": "fr", "francais": "fr", "spanish": "es"},
    **{"espanol": "es", "italian": "it", "dutch": "nl", "portuguese": "pt", "polish": "pl", "russian": "ru"},
    **{"swedish": "sv", "finnish": "fi", "welsh": "cy", "chinese": "zh", "japanese": "ja", "arabic": "ar"},
}
_CODE = r"[a-z]{2}(?:[-_][a-z]{2,4})?"
_WITH_LANGUAGE = re.compile(rf"(.+?)[\s_@:(\[-]+({_CODE}|{'|'.join(_LANGUAGES)})[)\]]?", re.IGNORECASE)


class LabelColumn(NamedTuple):
    place: int
    language: str
    preferred: bool


class Columns(NamedTuple):
    id: int | None
    language: int | None
    broader: list[int]
    labels: list[LabelColumn]

    def taken(self) -> set[int | None]:
        return {self.id, self.language, *self.broader, *(label.place for label in self.labels)}


class Header(NamedTuple):
    table: Table
    at: int
    """Its place in the table's sample."""
    columns: Columns

    def rows(self, options: ReadOptions) -> Iterator[tuple[str, list[str]]]:
        """The filled rows below it, each with its place for messages, and as wide as the header."""
        table, names = self.table, self.table.sample[self.at][1]
        for number, row in islice(table.rows, self.at + 1, None):
            where = f"{table.name}, {table.unit} {number}"
            if table.separator and any(cell.strip() for cell in row[len(names) :]):
                options.refuse(where, f"there are {len(row)} cells for {len(names)} columns; put quotes around a label")
            elif row != names and any(cell.strip() for cell in row):
                yield where, row + [""] * (len(names) - len(row))


def find_header(readings: Sequence[Table], named: Mapping[str, str]) -> Header | None:
    """The row that names the most columns, in any of the readings. `named` has the headers that the user gave."""
    if unknown := named.keys() - _NAMES.keys():
        raise InputError(f"--column {min(unknown)}=...: the fields of a thesaurus are {', '.join(_NAMES)}")
    headers = (
        Header(table, at, columns)
        for table in readings
        for at, (_, row) in enumerate(table.sample[:TITLE_ROWS])
        if (columns := _columns(row, named))
    )
    return max(headers, key=lambda header: len(header.columns.taken() - {None}), default=None)


def _columns(header: list[str], named: Mapping[str, str]) -> Columns | None:
    """None unless the row has a column of preferred labels, and every column that the user named."""
    found: defaultdict[str, list[tuple[int, int, str]]] = defaultdict(list)  # (rank, place, language)
    chosen = {folded(wanted): field for field, wanted in named.items() if wanted}
    for place, name in enumerate(header):
        if field := chosen.get(folded(name)) or chosen.get(str(place + 1)):
            found[field].append((0, place, ""))
        elif (known := _field_of(name)) and (known[0] not in named or known[2]):
            found[known[0]].append((known[1], place, known[2]))
    if not found["label"] or not all(found[field] for field in chosen.values()):
        return None

    def best(field: str) -> list[int]:
        """Of the columns in no language, those with the most telling name. So `Broader ID` leaves out `Broader`."""
        own = [(rank, place) for rank, place, language in found[field] if not language]
        return [place for rank, place in own if rank == min(own)[0]]

    labels = [LabelColumn(place, "", True) for place in best("label")[:1]]
    labels += [LabelColumn(place, language, True) for _, place, language in found["label"] if language]
    labels += [LabelColumn(place, language, False) for _, place, language in found["variants"]]
    return Columns(next(iter(best("id")), None), next(iter(best("language")), None), best("broader"), labels)


def _field_of(header: str) -> tuple[str, int, str] | None:
    """The field that a header names, how telling that name is, and the language, as in `Label (de)` or `French`."""
    readings = [(header, "")]
    if match := _WITH_LANGUAGE.fullmatch(header.strip()):
        readings.append((match[1], language_code(match[2])))
    if folded(header) in _LANGUAGES or folded(header) in _LANGUAGES.values():
        readings.append(("label", language_code(header)))
    for text, language in readings:
        name = folded(text).removeprefix("skos").rstrip("0123456789").removesuffix("s")
        for field, names in _NAMES.items():
            if name in names.split() and language != "id":  # `Label ID` is no Indonesian label
                return field, names.split().index(name), language
    return None


def language_code(text: str) -> str:
    code = _LANGUAGES.get(folded(text), text.strip().lower().replace("_", "-"))
    if not re.fullmatch(r"([a-z]{2,3}(-[a-z0-9]{1,8})*)?", code):
        raise ValueError(f"the language {cells.shown(text)} is not a code such as de or en-GB")
    return code
