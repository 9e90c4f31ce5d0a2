"""The part that a category plays in a look, as far as its name or its photos tell."""

from functools import cache
from pathlib import Path

import yaml

from data_prep.catalog import Catalog
from data_prep.tables import stems

TOP, BOTTOM, ONE_PIECE, OUTERWEAR = "top", "bottom", "one-piece", "outerwear"
FOOTWEAR, BAG, ACCESSORY, UNDERWEAR, HOME = "footwear", "bag", "accessory", "underwear", "home"
WORN = (TOP, BOTTOM, ONE_PIECE, OUTERWEAR, FOOTWEAR, BAG, ACCESSORY, UNDERWEAR)


def role_of_name(category: str) -> str:
    """The last known word decides, as in "shirt dress" and "shoe rack". But a bikini top is no top."""
    by_stem = _role_of_stem()
    roles = [by_stem[stem] for stem in stems(category) if stem in by_stem]
    if roles and roles[-1] in (TOP, BOTTOM) and (others := {UNDERWEAR, HOME}.intersection(roles)):
        return min(others)
    return roles[-1] if roles else ""


def role_of(catalog: Catalog, category: str) -> str:
    return role_of_name(category) or catalog.roles.get(category, "")


@cache
def _role_of_stem() -> dict[str, str]:
    lexicon = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return {stems(word)[0]: role for role, words in lexicon.items() for word in words}
