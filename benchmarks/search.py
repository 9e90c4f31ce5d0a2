"""python -m benchmarks.search RUN attributes.csv [SEASON]: precision@10 of `search` on MANGO.

A query is an English colour and a kind of product. A result is right if the retailer files it under that
colour and that category. The pairing of the English words with the retailer's is model-labelled.

With RUN alone, of a large catalogue: the share of the exact top ten that `search` finds for those queries.
"""

import sys
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from compat_lit import Stylist
from compat_lit.advice import photo_search

TOP = 10
COLOURS = {
    "black": ["NEGRO"],
    "white": ["BLANCO", "OFFWHITE"],
    "red": ["ROJO"],
    "green": ["VERDE"],
    "blue": ["AZUL"],
    "navy": ["NAVY", "MARINO"],
    "pink": ["ROSA"],
    "brown": ["MARRON"],
    "grey": ["GRIS"],
    "beige": ["BEIGE"],
    "orange": ["NARANJA"],
    "khaki": ["KHAKI"],
}
KINDS = {
    "dress": "Dresses",
    "shirt": "Shirt",
    "sweater": "Sweater",
    "t-shirt": "T-shirt",
    "trousers": "Trousers",
    "skirt": "Skirts",
    "bag": "Bags",
    "shoes": "Footwear",
    "coat": "Coats",
    "jacket": "Jackets",
}


def precision(stylist: Stylist, attributes: Path, season: str | None) -> tuple[float, int]:
    """Over the queries that have enough right answers, and their number."""
    items = stylist.catalog.items.set_index("item_id")
    items = items[items["season"] == season] if season else items
    colours, found = pd.read_csv(attributes, index_col="item_id")["colour"].reindex(items.index), []
    for colour, kind in product(COLOURS, KINDS):
        right = items.index[colours.isin(COLOURS[colour]) & (items["category"] == KINDS[kind])]
        if len(right) >= TOP:
            found.append(
                stylist.search(f"{colour} {kind}", TOP, allow=items.index)["item_id"].isin(right).mean()
            )
    return float(np.mean(found)), len(found)


def recall(stylist: Stylist) -> float:
    texts = [f"{colour} {kind}" for colour, kind in product(COLOURS, KINDS)]
    found = [stylist.search(text, TOP)["item_id"] for text in texts]
    with patch.object(photo_search, "EXACT_UP_TO", len(stylist.catalog)):
        exact = [stylist.search(text, TOP)["item_id"] for text in texts]
    return float(np.mean([best.isin(own).mean() for best, own in zip(exact, found, strict=True)]))


if __name__ == "__main__":
    stylist = Stylist.load(sys.argv[1])
    if len(sys.argv) == 2:
        print(f"{recall(stylist):.1%} of the exact top ten is found")
    else:
        attributes, *season = sys.argv[2:]
        share, queries = precision(stylist, Path(attributes), *season or [None])
        print(f"Precision@10 is {share:.3f} on {queries} queries")
