"""What each column of a catalogue holds: by the user's word, by the last import, or by its header and its cells."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

from tagrel_index.formats.image_names import is_file_name, names_in
from tagrel_index.formats.kinds import CatalogueField as Role
from tagrel_index.formats.tables.headers import NAMES, folded, unprefixed
from tagrel_index.formats.tables.layout import Row, column, place_of
from tagrel_index.formats.tables.products import ProductLayout

Roles = dict[Role, list[int]]
"""The places of each role's columns, from 0."""

ROLES: tuple[Role, ...] = get_args(Role)
RESULT_HEADERS = ["Approved Terms", "Approved Term IDs", "Terms Proposed By", "Terms Approved By"]

# The patterns are for folded headers. Where one column is chosen, the most telling pattern comes first.
_NUMBER = "(number|no|nr|num|nummer|code|id)"
_IDS = (
    f"(accession|acc|inventory|inventar|inventaris|inv){_NUMBER}?|(numero|n|no)d?e?inventa(ire|rio)",
    "(object|objekt|catalog|catalogue|museum|reference|ref|registration)(number|no|nr|nummer|code)|shelfmark|signatur",
    f"identifier|sku|handle|(item|object|record|product|work|artwork|article|artikel){_NUMBER}",
    "id|item|product|number|no|nr",
)
_TITLES = (
    "(object|work|artwork|item|product)?(title|titel|titre|titulo|titolo)|标题",
    "(product)?name|caption|headline",
)
_SUBJECT = "(subject|index|term|keyword|tag|concept|aat|iconclass)s?"
_TERMS = f"({_SUBJECT})?(terms?|headings?|keywords?|tags?)|subjects?|iconography|sujets?|onderwerp(en)?"
_TERM_IDS = f"({_SUBJECT}){{1,2}}(id|identifier|uri|url|code|number|notation)s?"
_IMAGE_WORD = "image|photo|foto|picture|file|bild|media"
# In a table of tags these head the tag or the image. In a catalogue they are as often a label's text or a web page.
_VAGUE = ("label", "class", "classes", "classname", "category", "id", "name", "key", "url", "uri", "assetid", "asset")
_ROLE_IN_SHOPS: dict[str, Role] = {"image": "image", "tag": "terms", "category": "terms", "text": "title", "item": "id"}
_WHOLE_ROLES = ("image", "terms", "term_ids")  # these may have several columns


class Column(NamedTuple):
    header: str
    name: str
    """The header, unless that is blank or is an earlier column's."""
    role: Role | None


def unique_names(header: Sequence[str]) -> list[str]:
    """
    >>> unique_names(["Date", "", "date"])
    ['Date', 'Column 2', 'date (2)']
    """
    names, seen = [], Counter[str]()
    for place, written in enumerate(header, 1):
        name = " ".join(written.split()) or f"Column {place}"
        while seen[name.casefold()]:
            seen[name.casefold()] += 1
            name = f"{name} ({seen[name.casefold()]})"
        seen[name.casefold()] = 1
        names.append(name)
    return names


def guessed_roles(header: list[str], data: list[Row]) -> Roles:
    names = [unprefixed(name) for name in header]
    stems = [name.rstrip("0123456789") for name in names]

    def best(patterns: Sequence[str]) -> list[int]:
        return [at for pattern in patterns for at, name in enumerate(names) if re.fullmatch(pattern, name)][:1]

    def headed(known: Sequence[str]) -> list[int]:
        return [at for at, stem in enumerate(stems) if stem in known and stem not in _VAGUE]

    of_files = [at for at, name in enumerate(header) if name.strip() and _holds_files(column(data, at))]
    return {
        "id": best(_IDS),
        "image": [at for at in of_files if re.search(_IMAGE_WORD, names[at])] or of_files[:1] or headed(NAMES["image"]),
        "title": best(_TITLES),
        "terms": [at for at, stem in enumerate(stems) if re.fullmatch(_TERMS, stem)] or headed(NAMES["tag"]),
        "term_ids": [at for at, stem in enumerate(stems) if re.fullmatch(_TERM_IDS, stem)],
    }


def _holds_files(cells: list[str]) -> bool:
    """The first cell must name one, or a title above the header would pass for the header."""
    are_files = [any(map(is_file_name, names_in(cell))) for cell in cells]
    return bool(are_files) and are_files[0] and 2 * sum(are_files) > len(are_files)


def roles_in_shop(layout: ProductLayout) -> Roles:
    roles: Roles = {role: [] for role in ROLES}
    for own, role in _ROLE_IN_SHOPS.items():
        roles[role] += layout.columns[own][: None if role in _WHOLE_ROLES else 1]
    return roles


def settled_roles(header: list[str], guessed: Roles, before: Sequence[Column], asked: Mapping[str, str]) -> Roles:
    """The user's word comes first. Then a column keeps the role that it had, and only new columns are guessed.

    Raises ValueError if a column that the user names is missing.
    """
    earlier = {folded(own.name): own.role for own in before}
    names = [folded(name) for name in unique_names(header)]
    roles: Roles = {}
    for role in ROLES:
        kept = [at for at, name in enumerate(names) if earlier.get(name) == role]
        new = [at for at in guessed[role] if names[at] not in earlier]
        roles[role] = sorted(kept + new) if role in _WHOLE_ROLES else (kept or new)[:1]
    for role in ROLES:
        if role in asked:
            places = _places(asked[role], header)
            roles = {other: [at for at in own if at not in places] for other, own in roles.items()}
            roles[role] = places
    return roles


def _places(wanted: str, header: list[str]) -> list[int]:
    """Commas stand between several columns, unless a header has one of its own."""
    parts = [wanted] if place_of(wanted, header) is not None else wanted.split(",")
    places = [place_of(part.strip(), header) for part in parts if wanted]
    if None in places:
        raise ValueError(f"no column is headed {parts[places.index(None)]!r}")
    return [place for place in places if place is not None]
