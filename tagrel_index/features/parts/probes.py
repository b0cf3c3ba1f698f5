"""Which frames of a clip to decode, going by its packets alone.

Decoding every frame would cost far more than describing the scenes. But a key frame decodes on its own, and encoders
put one at most cuts. At the other cuts a packet has to hold a whole new picture, so it stands out by its size.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tagrel_index.arrays import Mask

PACKET = np.dtype([("time", "f8"), ("size", "i4"), ("is_key", "?"), ("is_shown", "?")])
Packets = NDArray[np.void]
"""In the order of decoding. A packet that an edit has cut out is decoded for those after it, and not shown."""

_FEW_PIXELS = 20_000_000  # in all frames together; such a clip is decoded whole
_SHORTEST_GAP = 0.25  # seconds between two frames that are looked at
_USUAL_GAP = 4.0  # seconds, between key frames that give no sign of a change
# After this many seconds and frames without a key frame, those between are decoded, or a slow change would be missed.
_LONGEST_GAP, _LONGEST_RUN = 12.0, 300
_OTHER_SIZE = 1.15  # a key frame this many times larger or smaller than the last one shows something else
_OUTSIZED = 3  # times the size of the larger packets around it
_SHARE_OF_A_KEY = 0.3  # a packet that holds a new picture has at least this share of a key frame's size
_NEAR_KEY = 1.0  # seconds; a key frame this soon after a cut shows the new scene more cheaply


def probes(packets: Packets, pixels: int) -> Mask:
    """The packets whose frames are looked at. `pixels` are those of one frame."""
    times, sizes = packets["time"], packets["size"]
    chosen = np.zeros(len(packets), dtype=bool)
    if len(packets) * pixels <= _FEW_PIXELS:
        return _every(packets, _SHORTEST_GAP)
    keys = np.flatnonzero(packets["is_key"]).tolist() or [0]
    last, is_owed = keys[0], True
    usual_run = np.median(np.diff([*keys, len(packets)]))
    for start, end in pairwise([*keys, len(packets)]):
        gap, ratio = times[start] - times[last], sizes[start] / sizes[last]
        has_changed = gap >= _SHORTEST_GAP and not 1 / _OTHER_SIZE < ratio < _OTHER_SIZE
        is_due = not 0 <= times[end - 1] - times[last] < _USUAL_GAP or end == len(packets)
        if is_owed or has_changed or is_due:
            chosen[start], last = True, start
        is_owed = end - start != usual_run  # a key frame out of turn was put at a cut
        if times[end - 1] - times[start] > _LONGEST_GAP and end - start > _LONGEST_RUN:
            chosen[end - 1] = True
        for cut in _cuts(packets, start, end):
            if end < len(packets) and times[end] - times[cut] <= _NEAR_KEY:
                is_owed = True
            else:
                chosen[cut] = True
    chosen[packets["is_shown"].argmax()] = True
    chosen &= packets["is_shown"]
    decoded = needed_for(chosen, packets)  # looking at these too costs little more
    chosen[decoded] |= _every(packets[decoded], _SHORTEST_GAP)
    return chosen


def needed_for(chosen: Mask, packets: Packets) -> Mask:
    """The packets to decode: each chosen one, and those before it back to a key frame."""
    run = np.cumsum(packets["is_key"])
    last_chosen = np.full(run[-1] + 1, -1)
    np.maximum.at(last_chosen, run[chosen], np.flatnonzero(chosen))
    needed: Mask = np.arange(len(packets)) <= last_chosen[run]
    return needed


def _every(packets: Packets, seconds: float) -> Mask:
    """The earliest frame that is shown in each stretch of this length."""
    shown = np.flatnonzero(packets["is_shown"])
    in_order = shown[np.argsort(packets["time"][shown])]
    chosen = np.zeros(len(packets), dtype=bool)
    chosen[in_order[np.unique(packets["time"][in_order] // seconds, return_index=True)[1]]] = True
    return chosen


def _cuts(packets: Packets, start: int, end: int) -> list[int]:
    """The packets between two key frames that seem to hold a new picture."""
    sizes = packets["size"]
    between = sizes[start + 1 : end]
    if len(between) < 2:
        return []
    smaller_key = min(sizes[start], sizes[end if end < len(packets) else start])
    least = max(_OUTSIZED * np.quantile(between, 0.85, method="lower"), _SHARE_OF_A_KEY * smaller_key)
    return [start + 1 + int(place) for place in np.flatnonzero(between > least)]
