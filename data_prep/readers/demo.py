"""A small synthetic catalogue whose outfits each keep to one style."""

from pathlib import Path

import numpy as np
import pandas as pd

from data_prep.catalog import Catalog
from data_prep.readers import demo_garments, folder
from data_prep.readers.demo_garments import SHAPES, STYLES, draw_garment
from data_prep.runtime.files import cached_folder, file_digest, fingerprint
from data_prep.tables import write_table

BASES = (["Tops", "Trousers"], ["Tops", "Skirts"], ["Dresses"])
EXTRAS = {"Footwear": 1.0, "Bags": 0.8, "Jackets": 0.45, "Hats": 0.35}  # how often an outfit has one
OFF_STYLE = 0.05


def read(dir: Path | None = None, items: int = 768, outfits: int = 900, split_seed: int = 0) -> Catalog:
    """Draw the catalogue into the cache, or into `dir` if that is still empty, and read it like any other."""
    if dir is None:
        key = fingerprint(
            items, outfits, [file_digest(Path(file)) for file in (__file__, demo_garments.__file__)]
        )
        dir = cached_folder("demo", key, lambda target: write_demo(target, items, outfits))
    elif not any(dir.glob("*")):
        write_demo(dir, items, outfits)
    return folder.read(dir, split_seed=split_seed)


def write_demo(target: Path, items: int, outfits: int) -> None:
    rng = np.random.default_rng(0)
    (target / "images").mkdir(parents=True)
    rows = []
    for number in range(items):
        category = list(SHAPES)[number % len(SHAPES)]
        style = list(STYLES)[number // len(SHAPES) % len(STYLES)]
        item_id = f"{category[:3].lower()}-{number // len(SHAPES) + 1:03}"
        picture, colour = draw_garment(category, style, rng)
        picture.save(target / "images" / f"{item_id}.jpg", quality=90)
        rows.append({"item_id": item_id, "category": category, "colour": colour, "style": style})
    table = pd.DataFrame(rows).assign(appeal=rng.lognormal(0, 1, items))

    members = []
    for number in range(outfits):
        style = rng.choice(table["style"].unique())
        for category in BASES[rng.integers(len(BASES))] + [
            c for c, often in EXTRAS.items() if rng.random() < often
        ]:
            pool = table[table["category"] == category]
            odds = pool["appeal"] * np.where(pool["style"] == style, 1, OFF_STYLE / len(STYLES))
            members.append((f"look-{number + 1}", rng.choice(pool["item_id"], p=odds / odds.sum())))
    # The style stays out of the files: it is what has to be learned.
    table["price"] = 10 * rng.integers(2, 10, items) - 0.05
    write_table(table[["item_id", "category", "colour", "price"]], target / "items.csv")
    write_table(pd.DataFrame(members, columns=["outfit_id", "item_id"]), target / "outfits.csv")
