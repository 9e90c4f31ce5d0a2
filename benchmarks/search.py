"""python -m benchmarks.search RUN attributes.csv [SEASON]: precision@10 of `search` on MANGO.

A query is an English colour and a kind of product. A result is right if the retailer files it under that
colour and that category. The pairing of the English words with the retailer's is model-labelled.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from compat_lit import Stylist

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


if __name__ == "__main__":
    run, attributes, *season = sys.argv[1:]
    print(
        "Precision@10 is {:.3f} on {} queries".format(
            *precision(Stylist.load(run), Path(attributes), *season or [None])
        )
    )
