"""An image's IPTC and EXIF fields as XMP, paired as in IPTC's Photo Metadata Standard and CIPA DC-010."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL.ExifTags import GPS, Base

from tagrel_index.formats.photos.embedded import IPTC_BYLINE, Embedded
from tagrel_index.formats.xmp.document import NOT_XML, Packet

_FROM_IPTC = {
    5: "dc:title",
    10: "photoshop:Urgency",
    15: "photoshop:Category",
    40: "photoshop:Instructions",
    85: "photoshop:AuthorsPosition",
    90: "photoshop:City",
    92: "Iptc4xmpCore:Location",
    95: "photoshop:State",
    100: "Iptc4xmpCore:CountryCode",
    101: "photoshop:Country",
    103: "photoshop:TransmissionReference",
    105: "photoshop:Headline",
    110: "photoshop:Credit",
    115: "photoshop:Source",
    116: "dc:rights",
    120: "dc:description",
    122: "photoshop:CaptionWriter",
}
_LISTS_FROM_IPTC = {20: "photoshop:SupplementalCategories", IPTC_BYLINE: "dc:creator"}
_IPTC_DATE, _IPTC_TIME = 55, 60
_FROM_EXIF = {
    Base.ImageDescription: "dc:description",
    Base.Artist: "dc:creator",
    Base.Copyright: "dc:rights",
    Base.UserComment: "exif:UserComment",
    Base.Rating: "xmp:Rating",
    Base.RatingPercent: "MicrosoftPhoto:Rating",
    Base.XPTitle: "dc:title",
    Base.XPAuthor: "dc:creator",
    Base.XPComment: "exif:UserComment",
    Base.XPSubject: "dc:description",
    Base.Make: "tiff:Make",
    Base.Model: "tiff:Model",
}
_TAKEN = (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal)
_TIMES = {
    "exif:DateTimeOriginal": _TAKEN,
    "photoshop:DateCreated": _TAKEN,
    "xmp:CreateDate": (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    "xmp:ModifyDate": (Base.DateTime, Base.SubsecTime, Base.OffsetTime),
}
_COORDINATES = {
    "exif:GPSLatitude": (GPS.GPSLatitude, GPS.GPSLatitudeRef),
    "exif:GPSLongitude": (GPS.GPSLongitude, GPS.GPSLongitudeRef),
}
_TURNED = range(2, 9)


def as_xmp(embedded: Embedded) -> Packet:
    """The fields other than keywords. Where IPTC and EXIF both have one, IPTC's is used, because a person wrote it."""
    packet = Packet()
    for number, name in _LISTS_FROM_IPTC.items():
        packet.add(name, filter(None, map(_storable, embedded.iptc.get(number, []))))
    fields = [
        *((name, value) for number, name in _FROM_IPTC.items() for value in embedded.iptc.get(number, [])),
        *_iptc_date(embedded.iptc),
        *((name, embedded.exif.get(tag)) for tag, name in _FROM_EXIF.items()),
        *_times(embedded.exif),
        *_place(embedded.gps),
    ]
    if embedded.exif.get(Base.Orientation) in _TURNED:
        fields.append(("tiff:Orientation", embedded.exif[Base.Orientation]))
    for name, value in fields:
        if (text := _storable(value)) and not packet.has(name):
            packet.put(name, text)
    return packet


def _storable(value: object) -> str:
    return NOT_XML.sub("", str(value)).strip() if isinstance(value, str | int) else ""


def _iptc_date(iptc: dict[int, list[str]]) -> Iterator[tuple[str, str]]:
    day, time = ("".join(iptc.get(number, [])[:1]).strip() for number in (_IPTC_DATE, _IPTC_TIME))
    with suppress(ValueError):  # no date, or one such as 00000000
        moment = datetime.fromisoformat(f"{day}T{time}" if time else day)
        yield "photoshop:DateCreated", (moment if time else moment.date()).isoformat()


def _times(exif: dict[int, Any]) -> Iterator[tuple[str, str]]:
    for name, tags in _TIMES.items():
        moment, fraction, zone = (_storable(exif.get(tag)) for tag in tags)
        with suppress(ValueError):  # no time, or the zeros of a clock that was never set
            text = datetime.strptime(moment, "%Y:%m:%d %H:%M:%S").isoformat()
            text += f".{fraction}" if fraction.isdecimal() else ""
            yield name, text + (zone if re.fullmatch(r"[+-]\d\d:\d\d", zone) else "")


def _place(gps: dict[int, Any]) -> Iterator[tuple[str, str]]:
    # A camera with no fix leaves these out, or writes 0/0, which is NaN.
    for name, (tag, side) in _COORDINATES.items():
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            degrees, minutes, seconds = map(float, gps[tag])
            whole, rest = divmod(round(degrees * 60 + minutes + seconds / 60, 7), 60)
            if (hemisphere := _storable(gps[side])) in tuple("NSEW"):
                yield name, f"{int(whole)},{rest:.7f}{hemisphere}"
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        yield "exif:GPSAltitude", f"{round(float(gps[GPS.GPSAltitude]) * 1000)}/1000"
        yield "exif:GPSAltitudeRef", "1" if gps.get(GPS.GPSAltitudeRef) in (1, b"\x01") else "0"
