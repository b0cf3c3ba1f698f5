"""The scenes of an animated GIF, PNG, WebP, AVIF or JPEG XL. A still picture is such a file with one scene."""

import io
from collections.abc import Iterator
from itertools import chain, islice

from PIL import Image, ImageSequence

from tagrel_index.errors import InputError
from tagrel_index.features import jpeg_xl
from tagrel_index.features.decoding import ANIMATED, check_pixel_count, decode, opened, reduced, refusing_damage
from tagrel_index.features.parts.reader import Part, Reader, earliest_time, moment
from tagrel_index.features.parts.scenes import Frame, check_duration, scenes
from tagrel_index.limits import MAX_ANIMATION_PIXELS

# Browsers show a frame that asks for this many milliseconds, or fewer, for the usual time instead.
_TOO_BRIEF, _USUAL = 10, 100
_SECONDS_BETWEEN_LOOKS = 0.15


class Animation(Reader):
    def __init__(self, content: bytes) -> None:
        self._content = content

    def parts(self, size: int) -> Iterator[Part]:
        damage: list[Part] = []
        frames = scenes(self._looks(size, damage)) if self._is_animated() else iter(())
        first_two = list(islice(frames, 2))
        if len(first_two) < 2 and not (first_two and damage):
            yield Part("t=0", decode(self._content, size))
            return
        yield from (Part(moment(seconds), picture) for seconds, picture in chain(first_two, frames))
        yield from damage

    def picture(self, fragment: str, size: int) -> Image.Image:
        with refusing_damage():
            for seconds, frame in self._frames():
                if seconds > earliest_time(fragment):
                    return reduced(frame, size)
        raise InputError(f"the file has no frame at {fragment} any more")

    def _is_animated(self) -> bool:
        with refusing_damage():
            if self._content.startswith(jpeg_xl.SIGNATURES):
                check_pixel_count(jpeg_xl.pixels(self._content))
                return jpeg_xl.is_animated(self._content)
        try:
            with opened(io.BytesIO(self._content)) as image:
                return image.format in ANIMATED and bool(getattr(image, "is_animated", False))
        except InputError:
            return False  # `decode` reads more kinds, and names the damage

    def _looks(self, size: int, damage: list[Part]) -> Iterator[Frame]:
        """The frames to compare. At a damaged one they end, and it is added to `damage`."""
        frames, pixels, looked_at, next_begins = self._frames(), 0, -1.0, 0.0
        while True:
            try:
                with refusing_damage():
                    if (timed := next(frames, None)) is None:
                        return
                    seconds, frame = timed
                    next_begins = seconds + _duration(frame)
                    # A frame that stays for long is always looked at.
                    picture = reduced(frame, size) if next_begins > looked_at + _SECONDS_BETWEEN_LOOKS else None
            except InputError as error:
                damage.append(Part(moment(next_begins), None, f"{error}. The frames from here on are missing"))
                return
            check_duration(seconds)
            if (pixels := pixels + frame.width * frame.height) > MAX_ANIMATION_PIXELS:
                raise InputError(f"its frames have more than {MAX_ANIMATION_PIXELS:,} pixels, which is the limit")
            if picture:
                looked_at = seconds
                yield seconds, picture

    def _frames(self) -> Iterator[Frame]:
        if self._content.startswith(jpeg_xl.SIGNATURES):
            frames = jpeg_xl.frames(self._content)
        else:
            frames = ImageSequence.Iterator(Image.open(io.BytesIO(self._content), formats=ANIMATED))
        seconds = 0.0
        for frame in frames:
            frame.load()  # some formats give the duration only then
            yield seconds, frame
            seconds += _duration(frame)


def _duration(frame: Image.Image) -> float:
    milliseconds = float(frame.info.get("duration", 0))
    return (milliseconds if milliseconds > _TOO_BRIEF else _USUAL) / 1000
