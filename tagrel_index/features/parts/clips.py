"""The scenes of a clip, through PyAV, which is optional."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from PIL import Image

from tagrel_index.errors import InputError
from tagrel_index.features.colour import CodePoints, to_srgb
from tagrel_index.features.parts.probes import PACKET, Packets, needed_for, probes
from tagrel_index.features.parts.reader import MILLISECOND, Part, Reader, earliest_time, moment
from tagrel_index.features.parts.scenes import Frame, check_duration, scenes
from tagrel_index.limits import MAX_CLIP_FRAMES, MAX_FRAME_PIXELS

# FFmpeg also reads playlists, which name other files and addresses. It is allowed only these containers, and no
# protocol by which one of them could open anything.
_CONFINED = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,ogg", "protocol_whitelist": "none"}
_DECODING = {"max_pixels": str(MAX_FRAME_PIXELS), "threads": "1"}
# A clip that ends this many seconds, and this share, before its header says is cut short.
_MISSING_SECONDS, _MISSING_SHARE = 1.0, 0.02
_SEEKING_MARGIN = 12  # seconds
_TRANSPORT_MARK, _TRANSPORT_BYTES = b"G", 188  # how each packet of an MPEG transport stream begins, and its size


class Clip(Reader):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._reformatter = VideoReformatter()
        self._matrix: tuple[int, ...] | None = None
        self._code_points: CodePoints | None = None
        with self._opened() as (container, stream):
            self._pixels = stream.width * stream.height
            self._pixel_shape = float(stream.sample_aspect_ratio or 1)
            self._start = (container.start_time or 0) / av.time_base
            self._duration = (container.duration or 0) / av.time_base
            self._is_transport_stream = container.format.name == "mpegts"
        check_duration(self._duration)
        if self._pixels > MAX_FRAME_PIXELS:
            raise InputError(f"its frames have {self._pixels:,} pixels, and the limit is {MAX_FRAME_PIXELS:,}")

    def parts(self, size: int) -> Iterator[Part]:
        packets, ends = self._packets()
        lost: list[float] = []
        found = set()
        for seconds, picture in scenes(self._looks(packets, size, lost)):
            if moment(seconds) not in found:  # a broken clock may give two frames one time
                found.add(moment(seconds))
                yield Part(moment(seconds), self._upright(picture))
        if not found:
            raise InputError(
                f"no frame can be decoded: the clip is damaged, encrypted, or has over {MAX_FRAME_PIXELS:,} pixels"
            )
        if lost := [seconds for seconds in lost if moment(seconds) not in found]:
            yield Part(moment(lost[0]), None, f"the clip is damaged: frames from here to {max(lost):.1f} s are missing")
        if self._duration - ends > max(_MISSING_SECONDS, _MISSING_SHARE * self._duration):
            yield Part(moment(ends), None, f"the clip is cut short here, and should last {self._duration:.1f} s")
        elif self._is_transport_stream and not self._ends_with_a_whole_packet():
            yield Part(moment(ends), None, "the clip is cut short here, in the middle of a packet")

    def picture(self, fragment: str, size: int) -> Image.Image:
        sought = self._start + earliest_time(fragment)
        with self._opened() as (container, stream):
            # The streams of MPEG have no index, so seeking in one may pass the key frame that is needed.
            margin = _SEEKING_MARGIN if container.format.name.startswith("mpeg") else 0
            if sought - margin > self._start:
                container.seek(int((sought + MILLISECOND - margin) * av.time_base))
            for frame in container.decode(stream):
                if frame.pts is None or frame.time > sought:
                    return self._upright(self._reduced(frame, size))
        raise InputError(f"the clip has no frame at {fragment} any more")

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, VideoStream]]:
        self._file.seek(0)
        try:
            with av.open(self._file, "r", None, _DECODING, _CONFINED, metadata_errors="replace") as container:
                stream = container.streams.best("video")
                if not isinstance(stream, VideoStream) or stream.codec_context is None:
                    raise InputError("the file has no video that can be decoded")
                stream.codec_context.options = dict(_DECODING)
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(f"the clip is damaged or cut short: {error.strerror}") from error

    def _ends_with_a_whole_packet(self) -> bool:
        """A transport stream states neither its length nor its duration, so nothing else shows a cut."""
        self._file.seek(-_TRANSPORT_BYTES, io.SEEK_END)
        return self._file.read(1) == _TRANSPORT_MARK

    def _packets(self) -> tuple[Packets, float]:
        """The video's packets, and when the last packet of any stream ends. Nothing is decoded."""
        ends = 0.0

        def listed() -> Iterator[tuple[float, int, bool, bool]]:
            nonlocal ends
            seconds = 0.0
            with self._opened() as (container, stream), suppress(av.FFmpegError):  # `ends` then shows what is missing
                for packet in container.demux():
                    ticks, tick = packet.dts if packet.pts is None else packet.pts, float(packet.time_base or 0)
                    if ticks is not None:
                        seconds = ticks * tick - self._start
                        ends = max(ends, seconds + max(packet.duration or 0, 1) * tick)
                    if packet.size and packet.stream_index == stream.index:
                        yield seconds, packet.size, packet.is_keyframe, not packet.is_discard

        packets = np.fromiter(islice(listed(), MAX_CLIP_FRAMES + 1), PACKET)
        if len(packets) > MAX_CLIP_FRAMES:
            raise InputError(f"the clip has more than {MAX_CLIP_FRAMES:,} frames, which is the limit")
        if not len(packets):
            raise InputError("the clip is damaged or cut short: it has no frame")
        check_duration(ends)  # the header may have given none
        return packets, ends

    def _looks(self, packets: Packets, size: int, lost: list[float]) -> Iterator[Frame]:
        """The frames to compare. The times of the packets that could not be decoded are added to `lost`."""
        # A recording may begin between two key frames, where nothing can be decoded.
        packets["is_shown"][: packets["is_key"].argmax()] = False
        chosen = probes(packets, self._pixels)
        needed = needed_for(chosen, packets)
        with self._opened() as (container, stream):
            decoder = stream.codec_context
            video = (packet for packet in container.demux(stream) if packet.size)
            for number, packet in zip(range(len(packets)), video, strict=False):
                if not needed[number]:
                    continue
                packet.pts = number  # frames come out in another order, and this says which packet each is from
                frames = []
                try:
                    frames += decoder.decode(packet)
                except av.FFmpegError:
                    lost.append(float(packets["time"][number]))
                if number + 1 == len(packets) or not needed[number + 1]:
                    with suppress(av.FFmpegError):
                        frames += decoder.decode(None)  # the decoder holds some frames back until it is told to stop
                    decoder.flush_buffers()
                for frame in frames:
                    if frame.pts is not None and chosen[frame.pts]:
                        yield float(packets["time"][frame.pts]), self._reduced(frame, size)

    def _reduced(self, frame: av.VideoFrame, size: int) -> Image.Image:
        """With square pixels. Turning it and mending its colours are left for the few frames that are kept."""
        if self._code_points is None:
            self._code_points = CodePoints(frame.color_primaries, frame.color_trc)
            if matrix := frame.side_data.get("DISPLAYMATRIX"):
                self._matrix = struct.unpack("9i", bytes(matrix))
        sides = frame.width * self._pixel_shape, frame.height
        width, height = (max(1, round(side * min(1, size / max(sides)))) for side in sides)
        small = self._reformatter.reformat(frame, width, height, "rgb24", interpolation="AREA", threads=1)
        return Image.fromarray(small.to_ndarray())

    def _upright(self, picture: Image.Image) -> Image.Image:
        """As a player shows it. The matrix takes the point (x, y) to (ax + cy, bx + dy)."""
        a, b, _, c, d, *_ = self._matrix or (1, 0, 0, 0, 1)
        if abs(b) > abs(a):
            picture, a, d = picture.transpose(Image.Transpose.TRANSPOSE), c, b
        if a < 0:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if d < 0:
            picture = picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        return to_srgb(picture, None, self._code_points)
