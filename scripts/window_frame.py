"""Write the axes and the origin by which the feature set `regions` stores its windows as signs.

python scripts/window_frame.py WORDNET_FOLDER PHOTO...

The file is part of the set's identity: a new one makes every collection describe its images again.

No collection has a say in it. SigLIP's axes span the directions in which the vectors of common words differ, because
those are what tags and phrases ask about. What all texts have in common is left out: it tells only how much a window
is like a whole photo. DINOv2's axes are random. Both are turned at random, so that every sign says about as much.

The photos give only the origin and the two parts' scales. Those in the package are from scikit-image's samples:
astronaut, brick, camera, chelsea, coffee, coins, grass, gravel, horse, hubble_deep_field, ihc, motorcycle_left, page
and rocket.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import ortho_group

from tagrel_index.features import starter_vectors
from tagrel_index.features.decoding import decode
from tagrel_index.features.extractor import Places, unit
from tagrel_index.features.extractors.regions import FRAME_FILE, Regions
from tagrel_index.scoring.windows import BITS

TEXT_AXES, SIGLIP_BITS, WORDS = 208, 352, 1000
VISIBLE = ("1:05", "1:06", "1:08", "1:13", "1:17", "1:20", "1:25", "1:27")
"""WordNet's nouns for animals, artefacts, the body, food, natural objects, plants, shapes and substances."""

wordnet, *photos = map(Path, sys.argv[1:])
regions = Regions(Places(Path.home() / ".cache" / "tagrel"))
starters = starter_vectors.known("siglip2")
uses = Counter[str]()
for line in (wordnet / "index.sense").read_text().splitlines():
    sense, _, rank, count = line.split()
    word, _, kind = sense.replace("_", " ").partition("%")
    if kind.startswith(VISIBLE) and rank == "1" and word not in starters:
        uses[word] = int(count)
texts = regions.towers[0].embed_names([*starters, *(word for word, _ in uses.most_common(WORDS))])
principal = np.linalg.svd(texts - texts.mean(axis=0), full_matrices=False)[2][:TEXT_AXES].T
common = unit(np.mean(list(starters.values()), axis=0))
principal -= np.outer(common, common @ principal)

axes = np.zeros((Regions.width, BITS))
axes[:768, :SIGLIP_BITS] = principal @ ortho_group.rvs(SIGLIP_BITS, random_state=0)[:TEXT_AXES]
axes[-384:, SIGLIP_BITS:] = ortho_group.rvs(384, random_state=0)[:, : BITS - SIGLIP_BITS]
windows = np.vstack([regions.window_vectors(regions.tokens(decode(photo.read_bytes())))[0] for photo in photos])
for part in np.hsplit(axes, [SIGLIP_BITS]):
    part /= np.sqrt((windows @ part).var(axis=0).mean())
rounded = axes.astype(np.float16)
np.savez_compressed(FRAME_FILE, axes=rounded, origin=(windows.mean(axis=0) @ rounded).astype(np.float32))
