"""Vectors of the features siglip+dinov2, from unit vectors of each model that were computed elsewhere."""

import math

import numpy as np

from tagrel_index.features.extractors.siglip import Siglip


def join_reference(siglip, dinov2):
    """What `describe` gives."""
    return np.concatenate([Siglip.weight * siglip.astype(np.float32), dinov2.astype(np.float32)], -1) / math.sqrt(2)


def name_rows(text_vectors):
    """What `embed_names` gives."""
    rows = text_vectors.astype(np.float32) * (2 / Siglip.weight)
    return np.concatenate([rows, np.zeros_like(rows)], -1) / math.sqrt(2)
