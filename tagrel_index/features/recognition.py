"""Recognising the words in a picture, with RapidOCR and the models that its wheel brings."""

import math
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from PIL import Image

from tagrel_index.errors import SetupError
from tagrel_index.features import sessions  # noqa: F401 (it turns onnxruntime's telemetry off)
from tagrel_index.features.extractor import Floats

CLOSE_PIXELS = 2_500_000
"""A close reading sees this many pixels at most, which is a page of A4 at 160 dots to the inch."""
_LONGEST_SIDE = 8000
# The detector misses letters under about ten pixels high. So a small picture is enlarged to this side, or doubled.
_SMALLEST_SIDE = 512
_SHORTEST_SIDE = 16  # no line of text fits in less
# The recogniser finds letters in leaves and railings too. Those come alone, or with little confidence.
_SURE, _SURE_CHARACTERS = 0.8, 2
_LIKELY = 0.6
_MOST_PIECES = 5000  # of text; each cell of a table is one

_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}


def close_side(width: int, height: int) -> int:
    """The longer side, for a close reading, of a picture of this shape. A till roll gets a longer one than a page."""
    return min(_LONGEST_SIDE, round(math.sqrt(CLOSE_PIXELS * max(width, height) / min(width, height))))


def recognise(picture: Image.Image) -> list[str]:
    """The lines of text in an upright RGB picture, from the top. There are none unless one of them is sure."""
    if min(picture.size) < _SHORTEST_SIDE:
        return []
    if (scale := min(2, _SMALLEST_SIDE / max(picture.size))) > 1:
        picture = picture.resize((round(picture.width * scale), round(picture.height * scale)))
    found = _engine()(picture)
    pieces = list(zip(found.txts, found.scores, strict=True)) if getattr(found, "txts", None) else []
    if not any(score >= _SURE and sum(map(str.isalnum, piece)) >= _SURE_CHARACTERS for piece, score in pieces):
        return []
    lines = [found.txts[0]]
    for piece, (before, box) in zip(found.txts[1:], pairwise(found.boxes), strict=True):
        lines.append(f"{lines.pop()} {piece}" if _continues(before, box) else piece)
    return [" ".join(line.split()) for line in lines]


def _continues(before: Floats, box: Floats) -> bool:
    """Whether a piece of text stands to the right of another on one line, as a price does of its item.

    A box is its four corners, clockwise from the top left.
    """
    (left, _), (right, top), (_, bottom), _ = before
    x, y = box[[0, 3]].mean(axis=0)
    is_upright = right - left > (bottom - top) / 3  # the lines of a page that lies on its side are tall
    return bool(is_upright and top < y < bottom and x > (left + right) / 2)


@cache
def _engine() -> Any:
    try:
        import cv2
        import rapidocr
    except ImportError as error:
        raise SetupError(
            f"reading words needs RapidOCR ({error}). Run `pip install rapidocr`, or `tagrel settings reading off`."
        ) from None
    cv2.setNumThreads(1)
    models = Path(rapidocr.__file__).with_name("models")
    return rapidocr.RapidOCR(
        params={
            "Global.log_level": "error",
            "Global.text_score": _LIKELY,
            "Det.max_candidates": _MOST_PIECES,
            # Its own resizing would shrink a till roll until nothing is legible, enlarge every thumbnail, and pad a
            # panorama to several times its area.
            "Global.use_vertical_padding": False,
            "Global.max_side_len": _LONGEST_SIDE,
            "Det.limit_type": "max",
            "Det.limit_side_len": _LONGEST_SIDE,
            # Each line is read alone, at its own width. Padding the lines to one width takes half as long again.
            "Rec.rec_batch_num": 1,
            "Rec.rec_img_shape": [3, 48, 48],
            # With a path for each model it has no reason to download one.
            **{f"{step}.model_path": str(models / file) for step, file in _MODELS.items()},
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
        }
    )
