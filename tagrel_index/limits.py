"""Limits on input. Each sits well above real use; the database enforces those on what it stores."""

MAX_KEY_BYTES = 2000  # PostgreSQL cannot index a row of more than about 2,700 bytes
MAX_TAG_CHARACTERS = 160
MAX_QUERY_CHARACTERS = 500
MAX_CAPTION_CHARACTERS = 10_000
MAX_TEXT_CHARACTERS = 100_000  # in one picture; a broadsheet's page has a third of that
MAX_TAGS_PER_IMAGE = 1000
MAX_TERMS = 100_000
MAX_SKOS_BYTES = 100 * 1024 * 1024  # it is parsed in memory
MAX_CATALOGUE_CELLS = 50_000_000
MAX_IMAGE_BYTES = 400 * 1024 * 1024
MAX_DOWNLOAD_BYTES = 100 * 1024 * 1024
MAX_DOWNLOAD_SECONDS = 30
MAX_REDIRECTS = 5
MAX_PIXELS = 300_000_000
MAX_STREAMED_BYTES = 100 * 1024**3  # of a PDF or a clip on a disk, which is never held whole
MAX_PAGES = 5000
MAX_CLIP_HOURS = 4
MAX_CLIP_FRAMES = 4_000_000
MAX_FRAME_PIXELS = 40_000_000  # 8K has 35 million
MAX_ANIMATION_PIXELS = 5_000_000_000  # of all its frames, since each must be decoded to reach the next
MAX_SCENES_A_MINUTE = 20
MAX_VECTOR_WIDTH = 65_536
MAX_VECTOR_VALUE = 1e15  # the sum of the squares must fit in single precision
MAX_VECTOR_LENGTH_RATIO = 100  # to the collection's median
