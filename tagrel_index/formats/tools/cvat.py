"""CVAT's XML for images: tags of whole images, and labelled shapes."""

from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from lxml import etree
from lxml.builder import E

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables.markup import elements, is_top
from tagrel_index.formats.text import Source
from tagrel_index.formats.tools.labels import Label, Labelled, Picture, class_numbers, located
from tagrel_index.formats.xmp.document import escaped, unescaped


def fits(outline: list[str]) -> bool:
    return outline[:1] == ["annotations"] and outline[1:2] in (["version"], ["meta"], ["image"], ["track"])


def read(source: Source, options: ReadOptions) -> Iterator[Labelled]:
    """A skeleton counts, and its joints do not."""
    own = Path(source.name).parent
    for element in elements(source, is_top):
        if element.tag == "track":
            raise InputError(f"{source.name}: this is CVAT's format for video; export the task as 'CVAT for images'")
        if element.tag == "image":
            labels = [Label((unescaped(shape.get("label", "")),)) for shape in element if shape.get("outside") != "1"]
            names = located(unescaped(element.get("name", "")), [own / "images" / element.get("subset", ""), own])
            yield Labelled(f"{source.name}, line {element.sourceline}", names, labels)


def write(pictures: list[Picture], stream: TextIO) -> None:
    labels = E.labels(
        *(E.label(E.name(escaped(tag)), E.type("any"), E.attributes()) for tag in class_numbers(pictures))
    )
    root = E.annotations(E.version("1.1"), E.meta(E.task(E.mode("annotation"), labels)))
    for number, picture in enumerate(pictures):
        width, height = map(str, picture.size)
        image = E.image(id=str(number), name=escaped(picture.name), width=width, height=height)
        for mark in picture.marks:
            shape = etree.SubElement(image, "box" if mark.box else "tag", label=escaped(mark.tag), source="auto")
            if mark.box:
                corners = zip(("xtl", "ytl", "xbr", "ybr"), map(str, picture.pixels(mark.box)), strict=True)
                shape.attrib.update({"occluded": "0", **dict(corners), "z_order": "0"})
        root.append(image)
    stream.write(etree.tostring(root, encoding="ascii", xml_declaration=False, pretty_print=True).decode())
