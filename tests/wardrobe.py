"""A synthetic fashion shop with slots, genders, seasons and prices, and a few odd outfits."""

from itertools import product

import numpy as np
import pandas as pd

STYLES = ["navy", "red", "olive"]
SLOTS = {
    "top": ["Shirts", "Sweaters"],
    "bottom": ["Trousers", "Skirts"],
    "dress": ["Dresses"],
    "shoes": ["Shoes"],
    "bag": ["Bags"],
    "home": ["Vases", "Rugs"],
}
SLOT_OF = {category: slot for slot, categories in SLOTS.items() for category in categories}
GENDERS = {"Skirts": ["Women"], "Dresses": ["Women"], "Bags": ["Unisex"], "Vases": [""], "Rugs": [""]}


def write_wardrobe(folder, outfits=400, rename=str):
    """Items go together if they have one colour. Ids are CATEGORY-COLOUR-GENDER-SEASON-NUMBER."""
    rng = np.random.default_rng(0)
    rows = [
        (
            f"{category}-{style}-{gender}-{season}-{n}",
            category,
            style,
            gender,
            season,
            f"{10 + 30 * n}.50 EUR",
        )
        for category, style, season, n in product(SLOT_OF, STYLES, ["SS23", "SS24"], range(3))
        for gender in GENDERS.get(category, ["Women", "Men"])
    ]
    items = pd.DataFrame(rows, columns=["item_id", "category", "colour", "gender", "season", "price"])
    features = np.hstack([pd.get_dummies(items[name]) for name in ("colour", "category")])
    features = features + rng.normal(0, 0.1, features.shape)

    def outfit(number):
        style, season = STYLES[number % 3], rng.choice(["SS23", "SS24"])
        gender = rng.choice(["Women", "Men"], p=[0.7, 0.3])
        slots = ["dress"] if gender == "Women" and rng.random() < 0.35 else ["top", "bottom"]
        slots += ["shoes"] + ["bag"] * (rng.random() < 0.7)
        if number % 20 == 19:
            slots.append(rng.choice(["shoes", "shoes", "bottom", "home"]))
        if number % 25 == 24:
            slots = ["home"] * 3
        fitting = items[(items["colour"] == style) & (items["season"] == season)]
        fitting = fitting[fitting["gender"].isin([gender, "Unisex", ""])]
        return [rng.choice(fitting["item_id"][fitting["category"].isin(SLOTS[slot])]) for slot in slots]

    folder.mkdir(parents=True)
    items.assign(category=items["category"].map(rename)).to_csv(folder / "items.csv", index=False)
    np.savez(folder / "features.npz", item_id=items["item_id"].to_numpy(str), features=np.float32(features))
    members = [(number, item) for number in range(outfits) for item in outfit(number)]
    pd.DataFrame(members, columns=["outfit_id", "item_id"]).to_csv(folder / "outfits.csv", index=False)
    return folder


def parts(items, place):
    return [item.split("-")[place] for item in items]


def slots_of(items):
    return sorted(SLOT_OF[category] for category in parts(items, 0))


def genders_of(items):
    return set(parts(items, 2)) - {"Unisex", ""}


def price_of(items):
    return sum(10.5 + 30 * int(number) for number in parts(items, 4))


def is_wearable(items):
    slots = [slot for slot in slots_of(items) if slot != "bag"]
    is_whole = slots in (["bottom", "shoes", "top"], ["dress", "shoes"]) and len(items) <= len(slots) + 1
    return is_whole and len(genders_of(items)) <= 1
