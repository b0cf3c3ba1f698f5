"""Removing tagrel's entries from an XMP packet, and noticing which of them a person has changed or deleted.

Everything that tagrel writes is also recorded in tagrel's own namespace, which editors keep untouched. So an entry that
is in that record but no longer in the packet was deleted by a person.
"""

from collections import Counter
from dataclasses import dataclass, field

from tagrel_index.formats.xmp.document import Packet, same
from tagrel_index.formats.xmp.keyword_lists import (
    DIGIKAM,
    FLAT,
    LIGHTROOM,
    SEPARATORS,
    WINDOWS,
    Keyword,
    identity,
    listed,
    parse,
    steps_of,
    unique,
)
from tagrel_index.formats.xmp.regions import Region, take_out_regions

TAG_ROOT, SUSPECT_ROOT = "tagrel", "tagrel suspects"
TAGS, SUSPECTS, SCORES = "tagrel:Tags", "tagrel:Suspects", "tagrel:Scores"
REJECTED_TAGS = "tagrel:RejectedTags"
COPIED_KEYWORDS = {
    FLAT: "tagrel:CopiedSubject",
    LIGHTROOM: "tagrel:CopiedHierarchicalSubject",
    DIGIKAM: "tagrel:CopiedTagsList",
    WINDOWS: "tagrel:CopiedLastKeywordXMP",
}
DELETED_KEYWORDS = "tagrel:DeletedKeywords"
COPIED_PROPERTIES = "tagrel:CopiedProperties"
OWN_LIST = "tagrel:OwnList"
LAST_TAGS_LIST = "tagrel:LastTagsList"  # the whole of digiKam's list, as tagrel left it

# A path cannot escape its separator, and darktable cuts an entry at each comma. So inside a tag, those characters are
# written as others that look the same.
_LOOKALIKES = {"|": {"|": "\u00a6", ",": "\u201a"}, "/": {"/": "\u2215"}}
_ORIGINALS = str.maketrans({twin: mark for marks in _LOOKALIKES.values() for mark, twin in marks.items()})


@dataclass
class Marks:
    """What tagrel had written in a packet."""

    tags: list[str] = field(default_factory=list)  # the machine tags that are still there
    rejected: list[str] = field(default_factory=list)  # the machine tags that a person has removed
    suspects: list[str] = field(default_factory=list)
    dismissed: set[str] = field(default_factory=set)  # the suspects whose mark a person has removed
    scores: list[str] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    echoes: set[str] = field(default_factory=set)  # the flat keywords that were tagrel's, which editors copy to IPTC
    copied_lists: list[str] = field(default_factory=list)  # the lists into which keywords were copied
    deleted: list[Keyword] = field(default_factory=list)  # the copied keywords that a person has deleted
    edited: dict[str, str] = field(default_factory=dict)  # the first digest of each copied property that was changed
    seeded: bool = False  # whether tagrel made the packet, so that it must show all of the image's metadata
    own_list: bool = False  # whether the packet has a person's list, which replaces the image's

    def hides(self, keyword: Keyword) -> bool:
        """Whether a person deleted this keyword. Deleting its flat or its hierarchical form counts for both."""
        steps = identity(keyword)
        return any(
            steps == gone or (steps[-1] == gone[-1] and 1 in (len(steps), len(gone)))
            for gone in map(identity, self.deleted)
        )


def branch_entry(root: str, tag: str, name: str) -> str:
    """How a machine tag or a suspect is written in a hierarchical list."""
    separator = SEPARATORS[name]
    return root + separator + tag.translate(str.maketrans(_LOOKALIKES[separator]))


def take_out_marks(packet: Packet) -> Marks:
    """Leave the packet with only what people and their editors have put in it."""
    was_written = any(name.startswith("tagrel:") for name in packet.names())
    marks = take_out_machine_tags(packet)
    _follow_tags_list(packet)
    _take_out_copied_keywords(packet, marks)
    _take_out_copied_properties(packet, marks)
    marks.own_list = bool(packet.pop(OWN_LIST))
    # The first release recorded no copied properties. Its sidecars are known by holding nothing else.
    marks.seeded |= packet.made_by_tagrel() or (was_written and not marks.own_list and not packet.names())
    for name in SEPARATORS if marks.seeded else ():
        if not packet.get(name):
            packet.pop(name)  # an editor that emptied one of our lists may have left its shell
    follows_image = marks.seeded or FLAT in marks.copied_lists or bool(marks.deleted)
    marks.own_list |= not follows_image and any(map(packet.has, SEPARATORS))
    return marks


def _key(tag: str) -> str:
    return same(tag.translate(_ORIGINALS))


def _take_out_branch(packet: Packet, root: str) -> dict[str, set[str]]:
    """The tags that each list had under the root."""
    found = {}
    for name, separator in SEPARATORS.items():
        entries = [entry for entry in packet.get(name) if entry.startswith(root + separator)]
        packet.remove(name, entries)
        found[name] = {_key(entry.removeprefix(root + separator)) for entry in entries}
    return found


def take_out_machine_tags(packet: Packet) -> Marks:
    """Remove only the machine tags, suspects, scores and regions, even if another program has rewritten them."""
    marks = Marks(regions=take_out_regions(packet))
    written, marks.suspects, marks.scores = packet.pop(TAGS), packet.pop(SUSPECTS), packet.pop(SCORES)
    # A tags list that tagrel has not recorded is that of an earlier release, or one that an editor has added since.
    has_tags_list = packet.has(LAST_TAGS_LIST) or bool(packet.get(DIGIKAM))
    tagged, doubted = _take_out_branch(packet, TAG_ROOT), _take_out_branch(packet, SUSPECT_ROOT)
    flat = Counter(map(_key, packet.get(FLAT)))
    ours = set(map(_key, written)).union(*tagged.values())
    if ours:
        ours.add(TAG_ROOT)  # editors put each step of a path among the flat keywords
    if SUSPECT_ROOT in flat:
        ours |= {SUSPECT_ROOT}.union(*doubted.values())

    # A person may since have given the same keyword. It then has a path outside tagrel's branch, or a second flat
    # entry.
    filed = steps_of(keyword for name, keywords in listed(packet).items() if name != FLAT for keyword in keywords)
    surplus = {_key(entry): entry for entry in packet.get(FLAT) if _key(entry) in ours}
    packet.remove(FLAT, [entry for key, entry in surplus.items() if key not in filed or flat[key] > 1])
    theirs = filed | set(map(_key, packet.get(FLAT)))
    marks.echoes = ours - theirs

    # An editor may delete a tag from only the one list that it knows. So a tag counts as removed if any list that
    # should have it lacks it. Windows's list is written only where it is in use.
    def witnesses(branches: dict[str, set[str]]) -> list[set[str]]:
        return [branches[LIGHTROOM], *[branches[DIGIKAM]] * has_tags_list, *filter(None, [branches[WINDOWS]])]

    lists, rejected = [flat.keys() | tagged[FLAT], *witnesses(tagged)], packet.pop(REJECTED_TAGS)
    kept = [tag for tag in written if all(_key(tag) in entries for entries in lists)]
    # A rejected tag was taken out of every list, so whichever has it again was given it by a person.
    put_back = [tag for tag in rejected if any(_key(tag) in branch for branch in tagged.values())]
    marks.tags = unique([*kept, *put_back])
    marks.rejected = [tag for tag in unique([*written, *rejected]) if tag not in marks.tags and _key(tag) not in theirs]
    marks.dismissed = {
        same(tag) for tag in marks.suspects if any(_key(tag) not in entries for entries in witnesses(doubted))
    }
    return marks


def _follow_tags_list(packet: Packet) -> None:
    """Take the keywords that a person has removed from digiKam's list out of the others. Immich writes no other."""
    known = steps_of(keyword for keywords in listed(packet).values() for keyword in keywords)
    before = [keyword for entry in packet.pop(LAST_TAGS_LIST) if (keyword := parse(entry, DIGIKAM, known))]
    theirs = steps_of(keyword for keyword in before if keyword[0] not in (TAG_ROOT, SUSPECT_ROOT))
    gone = theirs - steps_of(parse(entry, DIGIKAM, known) for entry in packet.get(DIGIKAM))
    for name in SEPARATORS if gone else ():
        stale = [entry for entry in packet.get(name) if steps_of([parse(entry, name, known)[-1:]]) & gone]
        packet.remove(name, stale)


def _take_out_copied_keywords(packet: Packet, marks: Marks) -> None:
    marks.deleted = [keyword for entry in packet.pop(DELETED_KEYWORDS) if (keyword := parse(entry, LIGHTROOM))]
    known: set[str] = set()
    for name, record in COPIED_KEYWORDS.items():
        copies, present = packet.pop(record), set(map(same, packet.get(name)))
        keywords = {entry: keyword for entry in copies if (keyword := parse(entry, name, known))}
        known |= steps_of(keywords.values())
        marks.deleted += [keyword for entry, keyword in keywords.items() if same(entry) not in present]
        marks.copied_lists += [name] if copies else []
        packet.remove(name, copies)


def _take_out_copied_properties(packet: Packet, marks: Marks) -> None:
    present = packet.names()
    for entry in packet.pop(COPIED_PROPERTIES):
        name, _, digest = entry.rpartition("=")
        marks.seeded = True
        if name in present and packet.digest(name) == digest:
            packet.pop(name)
        else:
            marks.edited[name] = digest
