"""The part that a category plays in a look, as far as its name or its photos tell."""

import re
from functools import cache
from pathlib import Path

import yaml

from data_prep.catalog import Catalog
from data_prep.cells import stems

TOP, BOTTOM, ONE_PIECE, OUTERWEAR = "top", "bottom", "one-piece", "outerwear"
FOOTWEAR, BAG, ACCESSORY, UNDERWEAR, HOME = "footwear", "bag", "accessory", "underwear", "home"
WORN = (TOP, BOTTOM, ONE_PIECE, OUTERWEAR, FOOTWEAR, BAG, ACCESSORY, UNDERWEAR)


def role_of_name(category: str) -> str:
    """The last known word decides, as in "shirt dress" and "shoe rack". But a bikini top is no top."""
    words = _word_of_stem()
    roles = [words[stem][1] for stem in stems(category) if stem in words]
    if roles and roles[-1] in (TOP, BOTTOM) and (others := {UNDERWEAR, HOME}.intersection(roles)):
        return min(others)
    return roles[-1] if roles else ""


def kind_in(title: str) -> str:
    """The word for what a title such as "Linen Shirt with Belt" sells, if it has one."""
    head, words = re.split(r"(?i) (?:with|in|for|[-–|]) |,", title)[0], _word_of_stem()
    return next((words[stem][0] for stem in reversed(stems(head)) if stem in words), "")


def role_of(catalog: Catalog, category: str) -> str:
    return role_of_name(category) or catalog.roles.get(category, "")


@cache
def _word_of_stem() -> dict[str, tuple[str, str]]:
    """With its role."""
    lexicon = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return {stems(word)[0]: (word, role) for role, words in lexicon.items() for word in words}
