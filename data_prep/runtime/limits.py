"""Input past these limits is refused before it costs time or memory."""

MAX_OUTFIT_ITEMS = 100
MAX_PIXELS = 80_000_000
MAX_PHOTO_BYTES = 50_000_000  # of one that is fetched
MIN_PHOTO_SIDE = 8
MAX_LINE_BYTES = 1_000_000
MAX_NESTING = 20
MAX_REQUEST_BYTES = 20_000_000
