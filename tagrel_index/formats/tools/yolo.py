"""YOLO: for each image a text file whose lines begin with a class number, and one file that names the classes."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath

import yaml

from tagrel_index.errors import InputError
from tagrel_index.formats.file_names import printable
from tagrel_index.formats.label_files import YAML_SUFFIXES
from tagrel_index.formats.tables import cells
from tagrel_index.formats.text import decoded
from tagrel_index.formats.tools.labels import Label, Picture, class_numbers

_NUMBER = r"-?(\d+(\.\d*|,\d+)?|\.\d+)(e[+-]?\d+)?"  # some tools write their locale's decimal comma
SHAPE = re.compile(rf"\s*\d{{1,9}}(\.0*)?(\s+{_NUMBER}){{4,}}\s*", re.IGNORECASE)
"""A class and a box, a polygon or a pose."""
_WITH_CONFIDENCE = 6  # the numbers on the line of a predicted box
_MAX_BYTES = 16 << 20


class NoClassNamesError(InputError):
    pass


def labels_in(file: Path, class_lists: Sequence[Path], encoding: str | None) -> list[Label]:
    """A text whose lines are mostly not YOLO's gives none. The first of `class_lists` that names classes counts."""
    lines = _text(file, encoding).splitlines()
    are_shapes = [bool(SHAPE.fullmatch(line)) for line in lines if line.strip()]
    if not are_shapes or 2 * sum(are_shapes) < len(are_shapes):
        return []
    named = ((path, names) for path in class_lists if (names := class_names(path, encoding)))
    names_file, names = next(named, (file, {}))
    if not names:
        raise NoClassNamesError(
            f"{printable(str(file.parent))}: its YOLO labels are class numbers, and nothing names the classes; "
            "put data.yaml or classes.txt in this folder or above it"
        )
    labels = []
    for number, line in enumerate(lines, 1):
        if numbers := line.replace(",", ".").split():
            where = f"{printable(str(file))}, line {number}"
            if not SHAPE.fullmatch(line):
                raise InputError(f"{where}: expected a class number and its shape, not {cells.shown(line)}")
            if not (name := names.get(str(int(float(numbers[0]))), "").strip()):
                raise InputError(f"{where}: {names_file} names no class {numbers[0]}")
            labels.append(Label((name,), numbers[-1] if len(numbers) == _WITH_CONFIDENCE else None))
    return labels


def class_names(path: Path, encoding: str | None) -> dict[str, str]:
    """By their numbers. It is empty for a YAML file that is about something else."""
    return _class_names(_text(path, encoding), path)


@lru_cache(maxsize=32)
def _class_names(text: str, path: Path) -> dict[str, str]:
    names: object = text.strip().splitlines()
    if path.suffix.lower() in YAML_SUFFIXES:
        if not re.search(r"(^|\s)names\s*:", text):
            return {}
        try:
            # This loader builds only texts, so the classes `no` and `007` keep their names.
            document = yaml.load(text, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
        names = document.get("names") if isinstance(document, dict) else None
    numbered = names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ()
    return {str(number): name for number, name in numbered if isinstance(name, str)}


def _text(path: Path, encoding: str | None) -> str:
    try:
        if path.stat().st_size > _MAX_BYTES:
            return ""
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{printable(str(path))}: cannot read it: {error.strerror}") from error
    return (
        content.decode()
        if content.isascii() and b"\0" not in content
        else decoded(content, encoding, path.parent).lstrip("\ufeff")
    )


def files(pictures: list[Picture]) -> Iterator[tuple[str, str | Picture]]:
    """Each file of the data set by its path: a text, or a picture to copy. The layout is that of Ultralytics."""
    numbers, images = class_numbers(pictures), []
    for picture in pictures:
        # A label file is found by putting `labels` for the last `images` in its image's path.
        parts = PurePosixPath(picture.name).parts
        parts = parts if "images" in parts[:-1] else ("images", "train", *parts)
        at = max(index for index, part in enumerate(parts[:-1]) if part == "images")
        lines = []
        for mark in picture.marks:
            assert mark.box is not None
            xmin, ymin, xmax, ymax = mark.box
            centre_and_size = (xmin + xmax) / 2, (ymin + ymax) / 2, xmax - xmin, ymax - ymin
            lines.append(f"{numbers[mark.tag]} {' '.join(f'{value:.6f}' for value in centre_and_size)}\n")
        images.append("/".join(parts))
        yield images[-1], picture
        yield str(PurePosixPath(*parts[:at], "labels", *parts[at + 1 :]).with_suffix(".txt")), "".join(lines)
    yield "train.txt", "".join(f"./{image}\n" for image in images)
    names = {number: tag for tag, number in numbers.items()}
    yield "data.yaml", yaml.safe_dump({"train": "train.txt", "names": names}, allow_unicode=True, sort_keys=False)
