"""Write the vectors of the starter words and the reading gate's phrases into the package, for each text model."""

from pathlib import Path

import numpy as np

from tagrel_index.evidence.fields import name_text
from tagrel_index.evidence.starters import starter_words
from tagrel_index.features import starter_vectors
from tagrel_index.features.extractor import Places
from tagrel_index.features.extractors.siglip import Siglip
from tagrel_index.features.extractors.siglip2 import Siglip2
from tagrel_index.features.reading_gate import PHRASES

texts = [name_text(word) for word in starter_words("en")] + list(PHRASES)
for kind in (Siglip, Siglip2):
    vectors = kind(Places(Path.home() / ".cache" / "tagrel")).read_texts(texts)
    np.savez_compressed(starter_vectors.path(kind.name), texts=texts, vectors=vectors.astype(np.float16))
