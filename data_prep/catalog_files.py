"""A Catalog as files in a folder of its own."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save

from data_prep.catalog import SPLITS, Catalog
from data_prep.groups import Groups
from data_prep.matrix import open_matrix, read_blocks, write_matrix
from data_prep.questions import Compat, Fitb

PLAIN_FIELDS = (
    "name",
    "links",
    "origin",
    "match",
    "variants",
    "backbone",
    "blocks",
    "notes",
    "source_columns",
    "holdout",
    "rules",
    "roles",
)


def save_catalog(catalog: Catalog, folder: Path) -> None:
    facts = {name: getattr(catalog, name) for name in PLAIN_FIELDS}
    facts |= {"photo_dir": catalog.photo_dir and str(catalog.photo_dir.absolute())}
    (folder / "catalog.json").write_text(json.dumps(facts, indent=1))
    (folder / "groups.safetensors").write_bytes(save(catalog.arrays))
    if catalog.skus:
        pd.Series(catalog.skus, name="item_id").to_frame().to_parquet(folder / "skus.parquet")
    catalog.items.to_parquet(folder / "items.parquet")
    pd.DataFrame({"group_id": catalog.group_ids}).to_parquet(folder / "groups.parquet")
    shape = (len(catalog), catalog.features.shape[1])
    write_matrix(folder / "features.npy", shape, catalog.features.dtype, read_blocks(catalog.features))


def load_catalog(folder: Path) -> Catalog:
    facts = json.loads((folder / "catalog.json").read_text())
    facts = {name: tuple(value) if isinstance(value, list) else value for name, value in facts.items()}
    facts["photo_dir"] = facts["photo_dir"] and Path(facts["photo_dir"])
    arrays, skus = load_file(folder / "groups.safetensors"), folder / "skus.parquet"

    def groups(name: str) -> Groups:
        return Groups(arrays[f"{name}.offsets"], arrays[f"{name}.members"])

    def splits_with(task: str) -> list[str]:
        return [split for split in SPLITS if f"{task}.{split}.offsets" in arrays]

    return Catalog(
        **facts,
        items=pd.read_parquet(folder / "items.parquet"),
        groups=groups("groups"),
        baskets=groups("baskets") if "baskets.offsets" in arrays else Groups.from_lists([]),
        skus=pd.read_parquet(skus)["item_id"].to_dict() if skus.exists() else {},
        group_ids=pd.Index(pd.read_parquet(folder / "groups.parquet")["group_id"]),
        splits=arrays["splits"],
        held_out=arrays.get("held_out", np.zeros(0, np.int64)),
        fitb={s: Fitb(groups(f"fitb.{s}"), groups(f"choices.{s}")) for s in splits_with("fitb")},
        compat={s: Compat(groups(f"compat.{s}"), arrays[f"labels.{s}"]) for s in splits_with("compat")},
        features=open_matrix(folder / "features.npy"),
    )
