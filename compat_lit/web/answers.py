"""What the stylist's API answers."""

from compat_lit.web.questions import Message


class Problem(Message):
    detail: str
    """What is wrong, and what to do about it."""


class Health(Message):
    status: str


class Value(Message):
    value: str
    items: int


class Attribute(Message):
    name: str
    values: list[Value]


class Catalogue(Message):
    name: str
    origin: str
    """real, synthetic or stand-in."""
    items: int
    outfits: int
    features: int
    """The length of a feature vector."""
    takes_photos: bool
    """false for a run that was trained on supplied features or on words alone."""
    basis: str
    """What the suggestions rest on, in plain words."""
    attributes: list[Attribute]
    """The category, then each attribute that has few enough values to pick from."""


class Product(Message):
    item_id: str
    category: str
    product_id: str
    available: bool
    attributes: dict[str, str]


class Products(Message):
    total: int
    """How many match, on all pages."""
    items: list[Product]


class Embedded(Message):
    """Can stand for the photo, as it is, in later requests."""

    features: list[float]
    name: str
    category: str


class Scores(Message):
    scores: list[float | None]
    """For each outfit, the probability that a stylist could have made it.

    null if the run had too few outfits to tell.
    """


class Suggestion(Message):
    item_id: str
    score: float
    """Orders the items of one answer, the higher the better. Not a probability."""


class Ranking(Message):
    items: list[Suggestion]
    """Best first. Several categories take turns: each one's best, then each one's second."""


class CategoryRanking(Ranking):
    category: str


class Suggestions(Message):
    categories: list[CategoryRanking]
    """The most usual first."""


class Look(Message):
    items: list[str]
    score: float | None
    """As from /score."""


class WholeLooks(Message):
    looks: list[Look]
    """In threes, each best first. Fewer than asked for if the outfit is full or few items are left."""


class Fit(Message):
    item_id: str
    category: str
    fit: float
    """How well it goes with the rest."""


class Pair(Message):
    item_a: str
    item_b: str
    score: float | None


class Swap(Message):
    item_id: str
    score: float | None
    """That of the outfit, with this item in place of the weakest."""


class Explanation(Message):
    score: float | None
    """As from /score."""
    items: list[Fit]
    """Worst first."""
    pairs: list[Pair]
    """Each pair as an outfit of two, best first."""
    weakest: str | None
    """null if no swap would raise the score."""
    replacements: list[Swap]
    unfamiliar: list[str]
    """The new items that resemble nothing in the catalogue. With any, the score is at most 0.25."""


class KnownOutfit(Message):
    outfit_id: str
    shared: int
    """How many of the asked outfit's items it has."""
    items: list[str]


class KnownOutfits(Message):
    outfits: list[KnownOutfit]
