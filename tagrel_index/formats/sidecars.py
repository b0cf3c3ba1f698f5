"""Giving tags back as XMP sidecars. The image itself is never written."""

import os
import secrets
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from tagrel_index.errors import InputError
from tagrel_index.formats.embedded import read_embedded
from tagrel_index.formats.folders import IMAGE_SUFFIXES, sidecars
from tagrel_index.formats.keywords import own_keywords, unique
from tagrel_index.formats.xmp import COPIES, FLAT, PATHS, SUSPECT_ROOT, TAG_ROOT, Packet, same

_LOOKALIKES = {"|": "\u00a6", "/": "\u2215"}  # a path has no way to escape its separator


def write_sidecar(
    image: Path,
    tags: Sequence[str] | None,
    naming: Literal["append", "replace"] = "append",
    suspects: Sequence[str] | None = None,
    scores: Mapping[str, float] | None = None,
) -> Path | None:
    """Put machine tags, suspects and scores in the image's sidecar, in place of those written before.

    None leaves that part as it is. `naming` is `a.jpg.xmp` (append) or `a.xmp` (replace); append also takes an `a.xmp`
    that exists. A tag that a person already gave stays theirs. Returns the sidecar, or None with nothing to write.
    """
    if not image.is_file():
        raise InputError(f"{image}: the image is not there, so it gets no sidecar")
    packets = {path: Packet.of_sidecar(path) for path in sidecars(image)}
    target = _target(image, list(packets), naming)
    packet = packets.setdefault(target, Packet())
    before, embedded = packet.to_bytes(), read_embedded(image)
    tags = packet.get("tagrel:Tags") if tags is None else tags
    suspects = packet.get("tagrel:Suspects") if suspects is None else unique(suspects)
    scored = packet.get("tagrel:Scores") if scores is None else [f"{t}={score:.4f}" for t, score in scores.items()]
    own = own_keywords(list(packets.values()), embedded)
    theirs = set(map(same, own))
    added = [tag for tag in unique(tags) if same(tag) not in theirs]
    try:
        for name, note in COPIES.items() if added or suspects else ():
            # Editors read one list, from the sidecar if it is there. Ours alone in it would hide the person's keywords.
            if not packet.get(name):
                copies = embedded.packet.get(name) if name != FLAT else own
                if not copies and name == "digiKam:TagsList":
                    continue
                packet.add(name, copies or own)
                packet.add(note, copies or own)
            if name == FLAT:
                packet.add(name, added)
                continue
            for root, leaves in ((TAG_ROOT, added), (SUSPECT_ROOT, suspects)):
                mark = PATHS[name]
                packet.add(name, (root + mark + leaf.replace(mark, _LOOKALIKES[mark]) for leaf in leaves))
        for name, values in (("tagrel:Tags", added), ("tagrel:Suspects", suspects), ("tagrel:Scores", scored)):
            packet.add(name, values)
    except ValueError:
        raise InputError(f"{target}: a tag holds a control character, which XMP cannot store") from None
    if packet.to_bytes() != before:
        _save(target, packet)
    return target if added or suspects or scored else None


def remove_machine_tags(image: Path) -> bool:
    """Take all that tagrel wrote out of the image's sidecars, and delete one that held nothing else. True if any."""
    removed = False
    for path in sidecars(image):
        packet = Packet.of_sidecar(path)
        before = packet.to_bytes()
        packet.remove_machine_tags()
        packet.remove_copies()
        if packet.to_bytes() != before:
            _save(path, packet)
            removed = True
    return removed


def _target(image: Path, existing: list[Path], naming: str) -> Path:
    by_stem = {path.stem: path for path in existing}
    if naming == "append" and (image.name in by_stem or image.stem not in by_stem):
        return by_stem.get(image.name, image.with_name(image.name + ".xmp"))
    siblings = (image.with_suffix(case(suffix)) for suffix in IMAGE_SUFFIXES for case in (str.lower, str.upper))
    twin = next((path for path in siblings if path.is_file() and not path.samefile(image)), None)
    if twin is None:
        return by_stem.get(image.stem, image.with_suffix(".xmp"))
    if naming == "replace":
        raise InputError(f"{image}: it would share {image.stem}.xmp with {twin.name}; name sidecars {image.name}.xmp")
    return image.with_name(image.name + ".xmp")


def _save(path: Path, packet: Packet) -> None:
    """Whole or not at all, through a link if the sidecar is one, and with the permissions that it had."""
    try:
        real = path.resolve()
        if real.exists() and not os.access(real, os.W_OK):
            raise PermissionError(0, "it is read-only")
        if packet.is_blank():
            path.unlink(missing_ok=True)
            return
        draft = real.with_name(f".tagrel-{secrets.token_hex(8)}")
        try:
            with draft.open("xb") as file:
                file.write(packet.to_bytes())
                file.flush()
                os.fsync(file.fileno())
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write the sidecar: {error.strerror}") from error
