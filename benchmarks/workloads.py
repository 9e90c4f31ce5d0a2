"""The data that the benchmarks run on."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from data_prep.catalog import Catalog
from data_prep.prepare import prepare
from data_prep.runtime.settings import CONF

FEATURES = 2048
STYLES = 64
CATEGORIES = 20
TILE_NOISE = 0.5  # of each feature's deviation


def settings(*overrides: str) -> dict[str, Any]:
    """What `python -m compat_lit.train` would use."""
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return OmegaConf.to_container(compose("train", list(overrides)), resolve=True)


def as_overrides(folder: Path) -> list[str]:
    (features,) = folder.glob("*.npz")
    return ["dataset=catalog", f"dataset.dir='{folder}'", f"dataset.features='{features}'"]


def catalog_of(folder: Path) -> Catalog:
    return prepare(settings(*as_overrides(folder))["dataset"], None)


def mango(work: Path) -> Path:
    """MANGO's catalogue folder if COMPAT_LIT_TEST_DATA has it, and else a synthetic one of its size."""
    real = Path(os.environ.get("COMPAT_LIT_TEST_DATA", "data"), "mango").absolute()
    return real if (real / "resnet50.npz").exists() else shop(work, 9222, 6562)


def tiled(work: Path, copies: int) -> Path:
    """MANGO's items and outfits and copies of them with noise on the features, so many in all."""
    if (folder := work / f"mango-{copies}x").exists():
        return folder
    folder.mkdir()
    catalog, rng = catalog_of(mango(work)), np.random.default_rng(0)
    prefixes = ["", *(f"{copy}-" for copy in range(1, copies))]
    items = catalog.items.drop(columns=["image", "digest"])
    outfits = pd.DataFrame(
        {
            "outfit_id": catalog.group_ids[catalog.groups.owners],
            "item_id": catalog.ids[catalog.groups.members],
        }
    )
    for name, table in (("items", items), ("outfits", outfits)):
        ids = table.filter(["item_id", "outfit_id", "product_id"])
        each = (table.assign(**(prefix + ids).where(ids != "", "")) for prefix in prefixes)
        pd.concat(each).to_csv(folder / f"{name}.csv", index=False)
    own = np.asarray(catalog.features, np.float32)
    noises = (TILE_NOISE * own.std(axis=0) * rng.standard_normal(own.shape, np.float32) for _ in prefixes[1:])
    features = [own, *(own + noise for noise in noises)]
    ids = np.array([prefix + item for prefix in prefixes for item in catalog.ids])
    np.savez(folder / "features.npz", item_id=ids, features=np.concatenate(features))
    return folder


def few_looks(work: Path, looks: int) -> Path:
    """MANGO with only some of its outfits."""
    if (folder := work / f"mango-{looks}").exists():
        return folder
    folder.mkdir()
    for path in (mango(work) / "items.csv", *mango(work).glob("*.npz")):
        (folder / path.name).symlink_to(path)
    outfits = pd.read_csv(mango(work) / "outfits.csv", dtype=str)[["outfit_id", "item_id"]]
    kept = outfits["outfit_id"].drop_duplicates().sample(looks, random_state=0)
    outfits[outfits["outfit_id"].isin(kept)].to_csv(folder / "outfits.csv", index=False)
    return folder


def shop(work: Path, items: int, outfits: int, hubs: int = 0) -> Path:
    """Outfits of five items in one style, some items far more used than others.

    Each of the `hubs` is put in 2,500 outfits, which gives it about 10,000 neighbours.
    """
    if (folder := work / f"shop-{items}").exists():
        return folder
    rng, per_style = np.random.default_rng(0), items // STYLES
    places = (rng.random((outfits, 5)) ** 2 * per_style).astype(int)
    members = places * STYLES + rng.integers(STYLES, size=(outfits, 1))
    members[: 2500 * hubs, 0] = np.repeat(np.arange(hubs), 2500)
    table = pd.DataFrame({"outfit_id": np.repeat(np.arange(outfits), 5), "item_id": members.ravel()})
    return _write(folder, items, table)


def polyvore(work: Path) -> Path:
    """Maryland Polyvore's sizes: most items are in one outfit, and there are 3,076 questions."""
    if (folder := work / "polyvore").exists():
        return folder
    rng, tables, items = np.random.default_rng(0), [], 0
    for split, outfits, distinct in (
        ("train", 17_316, 113_000),
        ("valid", 1497, 9800),
        ("test", 3076, 20_000),
    ):
        owners = np.repeat(
            np.arange(outfits), rng.choice([4, 5, 6, 7, 8], outfits, p=[0.12, 0.14, 0.16, 0.16, 0.42])
        )
        members = items + rng.permutation(len(owners)) % distinct
        tables.append(
            pd.DataFrame({"outfit_id": split + owners.astype(str), "item_id": members, "split": split})
        )
        items += distinct
    _write(folder, items, pd.concat(tables))
    outfits = tables[-1].groupby("outfit_id")["item_id"].agg(lambda ids: list(map(str, ids)))
    wrong = rng.choice(tables[-1]["item_id"], (len(outfits), 3)).astype(str)
    questions = [
        {"outfit": o[1:], "choices": [o[0], *w], "answer": o[0]} for o, w in zip(outfits, wrong, strict=True)
    ]
    pd.DataFrame(questions).to_json(folder / "fitb_test.jsonl", orient="records", lines=True)
    return folder


def _write(folder: Path, items: int, outfits: pd.DataFrame) -> Path:
    """Features are an item's style and category, in noise. Being gigabytes, they go out in blocks."""
    folder.mkdir()
    rng, ids = np.random.default_rng(1), np.arange(items)
    categories = rng.integers(CATEGORIES, size=items)
    pd.DataFrame({"item_id": ids, "category": categories}).to_csv(folder / "items.csv", index=False)
    outfits.to_csv(folder / "outfits.csv", index=False)
    looks = 0.1 * rng.standard_normal((STYLES + CATEGORIES, FEATURES), np.float32)
    with zipfile.ZipFile(folder / "features.npz", "w") as archive:
        with archive.open("item_id.npy", "w") as file:
            np.save(file, ids.astype(str))
        with archive.open("features.npy", "w", force_zip64=True) as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (items, FEATURES)}
            np.lib.format.write_array_header_1_0(file, header)
            for rows in np.array_split(ids, 1 + items // 4096):
                noise = 3 * rng.random((len(rows), FEATURES), np.float32)
                file.write((noise + looks[rows % STYLES] + looks[STYLES + categories[rows]]).data)
    return folder
