"""Write the starter words' text vectors into the package, for each model that reads text."""

from pathlib import Path

import numpy as np

from tagrel_index.evidence.fields import name_text
from tagrel_index.evidence.starters import starter_words
from tagrel_index.features import starter_vectors
from tagrel_index.features.extractor import Places
from tagrel_index.features.extractors.siglip import Siglip
from tagrel_index.features.extractors.siglip2 import Siglip2

texts = [name_text(word) for word in starter_words("en")]
for kind in (Siglip, Siglip2):
    vectors = kind(Places(Path.home() / ".cache" / "tagrel")).read_texts(texts)
    np.savez_compressed(starter_vectors.path(kind.name), texts=texts, vectors=vectors.astype(np.float16))
