"""The container that models and grids are stored in. It holds no code.

  8 bytes   TAGRELMD for a model, or TAGRELGR for a grid.
  4 + 4     The format (1 to 3) and the header's length, as little-endian unsigned integers.
  header    JSON. A model has `profile` (format 2 adds its field, ancestors and text shifts), `parts` (each a `bias`,
            a `share` and, from format 3, a `window_gain`), `probability` and `owner_chance` (slope, intercept),
            `quality`, `source_weights` and `details`. A grid has `scale`.
  arrays    safetensors, in float32. A model has `part0`, `part1`, ... of shape (d,) or (d, 51), and `windows0`, ... of
            shape (512,) for a part that has windows. A grid has `low` and `step`.
  32 bytes  The SHA-256 of all that precedes it.

With raw fusion there is one part, and the score is its output plus its `bias`. A part with windows adds `window_gain`
times their log-mean-exp to its output. With Platt fusion each part adds share * logistic(output + bias) to the score.
"""

import hashlib
import json
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from tagrel_index.arrays import Floats
from tagrel_index.errors import TagrelError

FORMAT = 3
_PREAMBLE = struct.Struct("<8sII")  # magic, format, length of the JSON header
_DIGEST_BYTES = 32


class CorruptModel(TagrelError):
    """A stored model or grid is damaged."""


class NewerModel(TagrelError):
    """A stored model or grid was written by a later tagrel."""


def pack(magic: bytes, header: Mapping[str, Any], arrays: Mapping[str, Floats]) -> bytes:
    text = json.dumps(header, sort_keys=True, allow_nan=False).encode()
    tensors = safetensors.numpy.save({name: np.ascontiguousarray(a, dtype=np.float32) for name, a in arrays.items()})
    body = _PREAMBLE.pack(magic, FORMAT, len(text)) + text + tensors
    return body + hashlib.sha256(body).digest()


def unpack(magic: bytes, blob: bytes | memoryview) -> tuple[dict[str, Any], dict[str, Floats]]:
    blob = bytes(blob)
    if len(blob) < _PREAMBLE.size + _DIGEST_BYTES or not blob.startswith(magic):
        raise CorruptModel("the stored bytes are not a tagrel model; run `tagrel retrain --all`")
    _, version, length = _PREAMBLE.unpack_from(blob)
    if version > FORMAT:
        raise NewerModel(f"the model has format {version}, and this tagrel reads up to {FORMAT}; upgrade tagrel")
    body = blob[:-_DIGEST_BYTES]
    if hashlib.sha256(body).digest() != blob[-_DIGEST_BYTES:]:
        raise CorruptModel("the stored model fails its checksum; run `tagrel retrain --all`")
    end = _PREAMBLE.size + length
    return json.loads(body[_PREAMBLE.size : end]), dict(safetensors.numpy.load(body[end:]))
