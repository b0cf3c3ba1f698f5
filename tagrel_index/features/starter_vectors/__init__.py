"""The text vectors of the starter words come with tagrel, because reading them would be most of a first run's time.

So do those of the phrases in reading_gate.py. After a change to these texts or to a text model,
`python scripts/starter_vectors.py` writes them again.
"""

from functools import cache
from pathlib import Path

import numpy as np

from tagrel_index.features.extractor import Floats


def path(extractor: str) -> Path:
    return Path(__file__).with_name(f"{extractor}.npz")


@cache
def known(extractor: str) -> dict[str, Floats]:
    """Each of these texts, with the vector that this extractor's text model gives it."""
    with np.load(path(extractor)) as file:
        return dict(zip(file["texts"].tolist(), file["vectors"].astype(np.float32), strict=True))
