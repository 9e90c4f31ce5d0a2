"""A small shop whose right answers are obvious, and a way to run commands."""

import runpy
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd
from PIL import Image

from data_prep.groups import Groups

CATEGORIES = ["Tops", "Trousers", "Footwear", "Wallets & cases"]
COLOURS = {"red": (200, 30, 30), "green": (30, 170, 60), "blue": (30, 50, 200), "yellow": (235, 210, 40)}
TINY_BACKBONE = ["backbone=test_resnet", "backbone.pretrained=false", "backbone.crop=32"]


def write_shop(folder, per_kind=8, outfits=240, photos=True):
    """Items go together if they have the same colour, which shows in photo, features.npz and id.

    `red-0-3` is the fourth red item of the first category. Items 0 and 1 of a kind are variants of one
    product, item 2 is not available, and the last is in no outfit. Odd items are of season 2024.
    """
    rng = np.random.default_rng(0)
    (folder / "images").mkdir(parents=True)
    rows, features = [], []
    for c, (colour, rgb) in enumerate(COLOURS.items()):
        for k, category in enumerate(CATEGORIES):
            for n in range(per_kind):
                item = f"{colour}-{k}-{n}"
                rows.append((item, category, f"{colour}-{k}" if n < 2 else "", int(n != 2), 2023 + n % 2))
                features.append(np.r_[np.eye(4)[c], np.eye(4)[k], np.zeros(8)] + rng.normal(0, 0.1, 16))
                if photos:
                    pixels = np.clip(rgb + rng.normal(0, 12, (40, 32, 3)), 0, 255).astype(np.uint8)
                    pixels[10 * k : 10 * k + 10] = 255
                    Image.fromarray(pixels).save(folder / "images" / f"{item}.png")
    items = pd.DataFrame(rows, columns=["item_id", "category", "product_id", "available", "season"])
    items.to_csv(folder / "items.csv", index=False)
    np.savez(folder / "features.npz", item_id=items["item_id"].to_numpy(str), features=np.float32(features))
    members = [
        (f"o{o}", f"{list(COLOURS)[o % 4]}-{k}-{rng.integers(per_kind - 1)}")
        for o in range(outfits)
        for k in range(3 + (o % 3 > 0))
    ]
    pd.DataFrame(members, columns=["outfit_id", "item_id"]).to_csv(folder / "outfits.csv", index=False)
    return folder


def write_contrast_shop(folder):
    """What goes together does not look alike: each category has its own colour for each of four styles.

    Styles share no colour within an outfit, so only the outfits can teach them.
    """
    write_shop(folder)
    ids = pd.read_csv(folder / "items.csv")["item_id"]
    colours = list(COLOURS)
    shown = {}
    for item in ids:
        style, category, number = item.split("-")
        shown[item] = f"{colours[(colours.index(style) + int(category)) % 4]}-{category}-{number}"
    edit_features(folder / "features.npz", lambda matrix: matrix[pd.Index(ids).get_indexer(shown.values())])
    photos = {item: (folder / f"images/{item}.png").read_bytes() for item in ids}
    for item in ids:
        (folder / f"images/{item}.png").write_bytes(photos[shown[item]])
    return folder


def command(module, *arguments):
    """`python -m module ...` in this process, which saves importing torch again. Errors raise SystemExit."""
    with patch.object(sys, "argv", [module, *map(str, arguments)]):
        runpy.run_module(module, run_name="__main__")


def train(folder, out, *overrides, photos=False):
    source = TINY_BACKBONE if photos else [f"dataset.features={folder / 'features.npz'}"]
    settings = ["dataset=catalog", f"dataset.dir={folder}", f"out={out}", "logger=none", *source]
    command("compat_lit.train", *settings, *overrides)
    return out


def random_groups(rng, count, items, most=5):
    return Groups.from_lists(
        rng.choice(items, rng.integers(2, most + 1), replace=False) for _ in range(count)
    )


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_table(path, change):
    change(pd.read_csv(path, dtype=str, keep_default_na=False)).to_csv(path, index=False)


def edit_features(path, change):
    stored = dict(np.load(path))
    np.savez(path, item_id=stored["item_id"], features=change(stored["features"]))
