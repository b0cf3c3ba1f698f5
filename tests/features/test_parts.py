import io
import struct
from contextlib import closing, suppress

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageOps

from tagrel_index.errors import InputError
from tagrel_index.features.parts import animations, clips, files, probes, reader, scenes
from tagrel_index.features.parts.files import check_header, open_reader, previews
from tagrel_index.formats.folders import scan
from tagrel_index.formats.photos.keywords import keywords_inside
from tagrel_index.limits import MAX_SCENES_A_MINUTE
from tests.features.drawn_files import bound, drawn, filmed, pdf_stream, written_pdf

PICTURES = [drawn(seed) for seed in range(3)]
SHOTS = list(zip(PICTURES, (1.5, 2, 1), strict=True))
RED = b"1 0 0 rg 0 0 200 100 re f"
SCAN = b"/Resources<</XObject<</Scan 3 0 R>>>>", b"200 0 0 100 0 0 cm /Scan Do"
JPEG = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceRGB/BitsPerComponent 8/Filter/DCTDecode"


def parts(content, size=96):
    with closing(open_reader(io.BytesIO(content))) as opened:
        return list(opened.parts(size))


def is_like(picture, other):
    return np.abs(np.asarray(picture.resize(other.size), float) - np.asarray(other, float)).mean() < 14


def shown(found, pictures=PICTURES):
    """For each part, the number of the picture that it shows, or its damage."""
    return [part.damage or next(n for n, one in enumerate(pictures) if is_like(part.picture, one)) for part in found]


def animated(form, pictures, milliseconds):
    if form == "JXL":
        return imagecodecs.jpegxl_encode(np.stack(pictures), lossless=True, effort=1)
    return bound(pictures, form, duration=milliseconds)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "tiff_lzw"}, {"compression": "jpeg"}, {"big_tiff": True}, {"form": "PDF"}]
)
def test_each_page_is_a_picture(options):
    content = bound(PICTURES, **options)
    found = parts(content)
    assert ([part.fragment for part in found], shown(found)) == (["page=1", "page=2", "page=3"], [0, 1, 2])
    assert open_reader(io.BytesIO(content)).picture("page=2", 96) == found[1].picture


def test_a_tiffs_pages_may_differ_in_every_way_and_its_thumbnails_are_no_pages():
    content = io.BytesIO()
    with tifffile.TiffWriter(content, byteorder=">") as tiff:
        tiff.write(np.asarray(PICTURES[0]))
        tiff.write(np.asarray(PICTURES[0].reduce(2)), subfiletype=1)
        tiff.write(np.asarray(PICTURES[1], np.uint32) * 0x01010101, photometric="rgb")  # only libvips reads this
        tiff.write(np.asarray(PICTURES[2].rotate(90, expand=True)), extratags=[(274, "H", 1, 6)])
    assert shown(parts(content.getvalue())) == [0, 1, 2]


def test_a_bad_page_of_a_tiff_costs_no_other_and_a_missing_rest_is_named():
    content = bytearray(bound(PICTURES, compression="tiff_adobe_deflate"))
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        first, last = tiff.pages[0].dataoffsets[0], tiff.pages[2].offset
    content[first : first + 200] = bytes(200)
    damaged, second, missing = shown(parts(bytes(content[: last + 4])))
    assert ("damaged" in damaged, second, "any after it are missing" in missing) == (True, 1, True)


def test_a_pdfs_page_is_turned_and_has_its_own_text():
    font = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    words = b"BT /F 12 Tf 10 70 Td (Dear Sir,) Tj 0 -20 Td (about nicotine) Tj ET"
    pdf = open_reader(io.BytesIO(written_pdf([(b"/Rotate 90", RED), (font, words)])))
    assert [part.picture.size for part in pdf.parts(400)] == [(200, 400), (400, 200)]
    assert [pdf.text("page=1"), pdf.text("page=2")] == ["", "Dear Sir,\nabout nicotine"]


@pytest.mark.parametrize(
    ("scan_", "cause"),
    [(pdf_stream(JPEG % (96, 64), b"no JPEG"), "damaged"), (pdf_stream(JPEG % (60000, 60000), b""), "pixels")],
)
def test_a_bad_page_of_a_pdf_costs_no_other(scan_, cause):
    found = parts(written_pdf([(b"", RED), SCAN, (b"", RED)], more=[scan_]))
    assert [part.picture and part.picture.getpixel((9, 9)) for part in found] == [(255, 0, 0), None, (255, 0, 0)]
    assert cause in found[1].damage


@pytest.mark.parametrize("form", ["GIF", "PNG", "WEBP", "AVIF", "JXL"])
def test_an_animation_has_a_scene_for_each_picture(form):
    content = animated(form, PICTURES, [500, 1250, 500])
    found = parts(content)
    assert shown(found) == [0, 1, 2]
    assert form == "JXL" or [part.fragment for part in found] == ["t=0", "t=0.5", "t=1.75"]
    assert open_reader(io.BytesIO(content)).picture(found[1].fragment, 96) == found[1].picture


@pytest.mark.parametrize("ground", ["black", "white"])
def test_a_fade_and_a_small_movement_are_one_scene(ground):
    plain = Image.new("RGB", (96, 64), ground)
    fade = [Image.blend(plain, PICTURES[0], share) for share in (0, 0.1, 0.4, 0.7, 1, 0.5, 0)]
    balls = [plain.copy() for _ in range(6)]
    for place, frame in enumerate(balls):
        ImageDraw.Draw(frame).ellipse((14 * place, 20, 14 * place + 16, 36), "red")
    assert shown(parts(bound(fade, "GIF", duration=300))) == [0]
    assert shown(parts(filmed([(frame, 0.5) for frame in [*fade, PICTURES[1]]]))) == [0, 1]
    assert len(parts(bound(balls, "GIF", duration=300))) == 1


def test_fast_movement_begins_a_scene_only_now_and_then_and_a_cut_at_once():
    wide = np.tile(np.asarray(PICTURES[0]), (1, 2, 1))
    pan = [(Image.fromarray(wide[:, step * 7 % 96 :][:, :96]), 0.1) for step in range(60)]
    found = parts(filmed([*pan, (Image.eval(PICTURES[1], lambda level: level // 2), 1)]))
    assert [round(float(part.fragment.removeprefix("t="))) for part in found] == [0, 4, 6]


def test_an_animation_that_is_cut_short_says_from_where():
    found = parts(bound(PICTURES, "GIF", duration=500)[:-900])
    assert (shown(found[:2]), found[2].fragment, found[2].picture) == ([0, 1], "t=1", None)


@pytest.mark.parametrize(
    ("form", "codec"),
    [
        ("mp4", "libx264"),
        ("mov", "mpeg4"),
        ("webm", "libvpx-vp9"),
        ("avi", "mpeg4"),
        ("mpegts", "libx264"),
        ("flv", "flv"),
    ],
)
def test_a_clip_has_a_frame_from_each_scene(form, codec):
    content = filmed(SHOTS, form, codec)
    found = parts(content)
    assert ([part.fragment for part in found], shown(found)) == (["t=0", "t=1.5", "t=3.5"], [0, 1, 2])
    assert is_like(open_reader(io.BytesIO(content)).picture("t=1.5", 96), PICTURES[1])


@pytest.mark.parametrize("options", [{}, {"g": "10", "sc_threshold": "0"}, {"g": "100", "sc_threshold": "0"}])
def test_a_large_clip_is_decoded_only_in_part_wherever_its_key_frames_are(monkeypatch, options):
    pictures = [drawn(seed, (320, 240)) for seed in range(4)]
    content = filmed(list(zip(pictures, (12.3, 2.2, 17.1, 20), strict=True)), **options)
    decoded = []
    monkeypatch.setattr(probes, "_FEW_PIXELS", 0)
    monkeypatch.setattr(clips, "needed_for", lambda *given: decoded.append(probes.needed_for(*given)) or decoded[0])
    monkeypatch.setattr(probes, "_OTHER_SIZE", 9)  # two scenes may take as many bytes
    assert shown(parts(content), pictures) == [0, 1, 2, 3]
    assert decoded[0].mean() < 0.2


def test_scenes_are_bounded_in_each_minute_and_spread_over_it():
    times = [seconds for seconds, _ in scenes.scenes((n / 2, drawn(n, (16, 16))) for n in range(240))]
    assert np.bincount(np.array(times, int) // 60).tolist() == [MAX_SCENES_A_MINUTE] * 2
    assert np.diff(times).max() < 8


@pytest.mark.parametrize(
    ("turn", "upright"),
    [
        ((90,), PICTURES[0].rotate(90, expand=True)),
        ((-90,), PICTURES[0].rotate(-90, expand=True)),
        ((180,), PICTURES[0].rotate(180)),
        ((0, True), ImageOps.mirror(PICTURES[0])),
    ],
)
def test_a_clip_is_turned_as_a_player_would(turn, upright):
    [part] = parts(filmed(SHOTS[:1], turn=turn))
    assert (part.picture.size, is_like(part.picture, upright)) == (upright.size, True)


def test_a_clip_that_is_cut_short_keeps_its_first_scenes_and_says_so():
    content = filmed([(picture, 4) for picture in PICTURES], "matroska")
    with av.open(io.BytesIO(content)) as container:
        cut = next(packet.pos for packet in container.demux() if packet.pts * packet.time_base >= 7)
    *whole, damage = shown(parts(content[:cut]))
    assert (whole, damage) == ([0, 1], "the clip is cut short here, and should last 12.0 s")


@pytest.mark.parametrize("before", [0, 4], ids=["plain", "camcorder"])
def test_a_transport_stream_that_ends_inside_a_packet_says_so(before):
    plain = filmed([(picture, 4) for picture in PICTURES], "mpegts")
    packets = [bytes(before) + plain[start : start + 188] for start in range(0, len(plain), 188)]
    assert shown(parts(b"".join(packets))) == [0, 1, 2]
    cut = b"".join(packets[: len(packets) // 2])[:-90]
    assert shown(parts(cut)) == [0, 1, "the clip is cut short here, in the middle of a packet"]


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    (tmp_path / "private.ts").write_bytes(filmed(SHOTS, "mpegts"))
    monkeypatch.chdir(tmp_path)
    concat = b"ffconcat version 1.0\nfile private.ts\n"
    with av.open(io.BytesIO(concat)) as unconfined:
        assert next(unconfined.decode(video=0)).width == 96
    for playlist in concat, b"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\nprivate.ts\n#EXT-X-ENDLIST\n":
        with pytest.raises(InputError, match="not a readable"):
            parts(playlist)
        with pytest.raises(InputError, match="damaged"):
            clips.Clip(io.BytesIO(playlist))


def test_a_pdf_opens_no_other_file(tmp_path):
    PICTURES[0].save(tmp_path / "private.jpg")
    outside = pdf_stream(JPEG % (96, 64) + b"/FFilter/DCTDecode/F(%s)" % bytes(tmp_path / "private.jpg"), b"")
    assert parts(written_pdf([SCAN], more=[outside]))[0].picture is None


@pytest.mark.parametrize(
    ("module", "limit", "make", "cause"),
    [
        (reader, "MAX_PAGES", lambda: bound(PICTURES), "more than 2 pages"),
        (reader, "MAX_PAGES", lambda: bound(PICTURES, "PDF"), "more than 2 pages"),
        (files, "MAX_STREAMED_BYTES", lambda: bound(PICTURES, "PDF"), "MB, and the limit"),
        (clips, "MAX_FRAME_PIXELS", lambda: filmed(SHOTS), "6,144 pixels, and the limit is 2"),
        (clips, "MAX_CLIP_FRAMES", lambda: filmed(SHOTS), "more than 2 frames"),
        (animations, "MAX_ANIMATION_PIXELS", lambda: bound(PICTURES, "GIF"), "more than 2 pixels"),
    ],
)
def test_a_file_past_a_limit_is_refused_whole(monkeypatch, module, limit, make, cause):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=cause):
        parts(make())


def test_files_that_are_encrypted_too_long_or_cut_short_are_refused_by_their_headers():
    lock = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<%s>/U<%s>>>/ID[<00><00>]" % (b"ab" * 32, b"cd" * 32)
    long_clip = bytearray(filmed(SHOTS, "matroska"))
    struct.pack_into(">d", long_clip, long_clip.index(b"\x44\x89\x88") + 3, 5 * 3600e3)
    for content, cause in [
        (written_pdf([(b"", RED)], lock), "encrypted"),
        (written_pdf([(b"", RED)])[:40], "damaged or cut short"),
        (filmed(SHOTS)[:600], "damaged or cut short"),
        (bytes(long_clip), "5.0 hours, and the limit is 4"),
    ]:
        with pytest.raises(InputError, match=cause):
            check_header(content)


@pytest.mark.parametrize("make", [bound, lambda p: bound(p, "PDF"), lambda p: bound(p, "GIF"), lambda p: filmed(SHOTS)])
def test_damage_anywhere_gives_pictures_or_a_clear_error(make):
    sound, rng, read = make([picture.resize((16, 16)) for picture in PICTURES]), np.random.default_rng(0), 0
    for _ in range(25):
        content = np.frombuffer(sound, np.uint8).copy()
        content[rng.integers(len(content), size=4)] = rng.integers(256, size=4)
        with suppress(InputError), closing(open_reader(io.BytesIO(content.tobytes()))) as opened:
            read += bool(previews(opened).whole)
    assert read


def test_a_live_photo_is_one_photo_and_a_film_with_a_poster_is_two(tmp_path, monkeypatch):
    for stem, seconds in ("live", 3), ("film", 20):
        PICTURES[0].save(tmp_path / f"{stem}.JPG")
        (tmp_path / f"{stem}.MOV").write_bytes(filmed([(PICTURES[0], seconds)], "mov", rate=2))
    found = scan(tmp_path)
    assert [file.relative for file in found.files] == ["film.JPG", "film.MOV", "live.JPG"]
    assert found.skipped == {"clips that are one Live Photo with their still": 1}

    monkeypatch.setattr(files, "find_spec", lambda name: None)
    found = scan(tmp_path)
    assert (len(found.files), found.unreachable) == (2, {"film.MOV"})
    assert found.skipped["clips, which need PyAV (pip install '.[video]')"] == 1
    with pytest.raises(InputError, match="clips need PyAV"):
        check_header((tmp_path / "film.MOV").read_bytes())


def test_keywords_are_read_inside_pdfs_and_clips():
    packet = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:format="%s"><dc:subject><rdf:Bag>
        <rdf:li>harbour</rdf:li></rdf:Bag></dc:subject></rdf:Description></rdf:RDF></x:xmpmeta>"""
    found = keywords_inside(bound(PICTURES, "PDF", keywords="Map, Café; coast", title="Old charts\0", author="Ann"))
    assert (found.tags, found.captions, found.owner) == (["Map", "Café", "coast"], ["Old charts"], "Ann")
    for kind, tags in (b"application/pdf", ["harbour"]), (b"image/jpeg", []):
        assert keywords_inside(written_pdf([(b"", RED)], more=[pdf_stream(b"", packet % kind)])).tags == tags
    box = b"uuid" + bytes(16) + packet
    assert keywords_inside(filmed(SHOTS) + (len(box) + 4).to_bytes(4) + box).tags == ["harbour"]
