"""The roles of the categories whose names say nothing, as in another language, from their photos."""

from itertools import chain

import numpy as np

from data_prep.catalog import Catalog
from data_prep.features.clip import Clip
from data_prep.matrix import read_rows
from data_prep.roles import role_of_name

PHOTOS_PER_CATEGORY = 64
AGREEMENT = 0.45  # the share of a category's photos that must show the same role
LEAD = 1.5  # and how many times those of the next role
# Few for each role, or one with many words would win by chance.
DESCRIPTIONS = {
    "top": ["sleeveless top", "shirt", "t-shirt", "blouse", "sweater", "sweatshirt"],
    "bottom": ["trousers", "jeans", "skirt", "shorts", "leggings"],
    "one-piece": ["dress", "long dress", "short dress", "jumpsuit"],
    "outerwear": ["coat", "jacket", "blazer", "cardigan"],
    "footwear": ["shoes", "boots", "sandals"],
    "bag": ["handbag", "shoulder bag", "backpack"],
    "accessory": ["jewellery", "hat", "scarf", "belt", "sunglasses", "wallet"],
    "underwear": ["underwear", "bikini", "pyjamas"],
    "beauty": ["perfume", "cosmetics"],
    "home": [
        "furniture",
        "lamp",
        "rug",
        "cushion",
        "bedding",
        "tableware",
        "vase",
        "box",
        "appliance",
        "toy",
    ],
}


def roles_by_photos(catalog: Catalog, clip: Clip, columns: slice) -> dict[str, str]:
    """Each photo votes for the role of the word that describes it best."""
    categories = catalog.items.groupby("category").indices
    unnamed = {name: rows for name, rows in categories.items() if name and not role_of_name(name)}
    if not unnamed:
        return {}
    words = clip.embed_descriptions(list(chain(*DESCRIPTIONS.values())))
    names = list(DESCRIPTIONS)
    role_of_row = np.repeat(np.arange(len(names)), list(map(len, DESCRIPTIONS.values())))
    roles = {}
    for category, rows in unnamed.items():
        sample = rows[:: 1 + len(rows) // PHOTOS_PER_CATEGORY]
        best = (read_rows(catalog.features, sample)[:, columns] @ words.T).argmax(axis=1)
        votes = np.bincount(role_of_row[best], minlength=len(names))
        second, first = np.sort(votes)[-2:]
        if first >= max(AGREEMENT * len(sample), LEAD * second):
            roles[category] = names[votes.argmax()]
    return roles
