"""Amazon's 2014 clothing products (McAuley et al.), linked by what was bought with what."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from data_prep.catalog import Catalog, item_table
from data_prep.groups import Groups
from data_prep.matrix import open_matrix, write_matrix
from data_prep.outfits import with_groups
from data_prep.readers import amazon_files as raw
from data_prep.readers.downloads import Download, obtain
from data_prep.runtime.errors import InputError
from data_prep.runtime.files import cached_folder, fingerprint, remembered_digest

Department = Literal["Men", "Women"]
Relation = Literal["also_bought", "bought_together"]
DEPARTMENTS, RELATIONS = get_args(Department), get_args(Relation)

METADATA = "meta_Clothing_Shoes_and_Jewelry.json.gz"
FEATURES = "image_features_Clothing_Shoes_and_Jewelry.b"
SITE = "https://snap.stanford.edu/data/amazon/productGraph"
DOWNLOADS = (
    Download(f"{SITE}/categoryFiles/{METADATA}", [METADATA], raw.check_metadata),
    Download(f"{SITE}/image_features/categoryFiles/{FEATURES}", [FEATURES], raw.check_features),
)
ROOT = "Clothing, Shoes & Jewelry"
# The end of either word as a step of a category path, not as in "Men's". A literal start is found faster.
MEN_OR_WOMEN = re.compile(rb"""en(?<=[Mm]en)['"]\s*[],)]""")
FULL_SIZE = 1_000_000  # the published files hold about 1.5 million products each


class Product(NamedTuple):
    department: str
    category: str
    title: str
    related: dict[str, str]  # ASINs joined by spaces, which takes a sixth of the memory of a list


def read(
    dir: Path,
    department: Department,
    relation: Relation = "also_bought",
    split_seed: int = 0,
    download: bool = False,
    mirror: str | None = None,
) -> Catalog:
    metadata, features = dir / METADATA, dir / FEATURES
    if metadata.is_file():
        raw.refuse_2018(metadata)
    obtain(dir, DOWNLOADS, download, mirror, "(many GB).")
    raw.count_records(features)  # refuse a cut-off file before hashing gigabytes
    key = fingerprint(remembered_digest(metadata), remembered_digest(features))
    cache = cached_folder("amazon", key, lambda folder: write_subsets(metadata, features, folder))

    subset = cache / f"{department}_{relation}"
    items, pairs = pd.read_parquet(subset / "items.parquet"), np.load(subset / "links.npy")
    if not len(pairs):
        raise InputError(
            f"{metadata} has no {relation} link between two products of {ROOT} > {department} that have "
            "features. Check that both files are those of the clothing category."
        )
    facts = json.loads((cache / "facts.json").read_text())
    catalog = Catalog(
        f"amazon_{department.lower()}_{relation}",
        item_table(items),
        links=True,
        features=open_matrix(subset / "features.npy"),
        origin=facts["origin"],
        notes=tuple(facts["notes"]),
    )
    ids = catalog.ids[pairs[:, 0]] + " + " + catalog.ids[pairs[:, 1]]
    links = Groups.from_matrix(pairs)
    return with_groups(catalog, links, ids, metadata, split_seed=split_seed, held_out=(0.17, 0.18))


def write_subsets(metadata: Path, features: Path, folder: Path) -> None:
    """Write the items, links and features of all four subsets, parsing the metadata once."""
    products, listed = _read_products(metadata)
    records = {asin: record for record, asin in enumerate(raw.record_asins(features)) if asin in products}
    for department in DEPARTMENTS:
        members = {asin: products[asin] for asin in records if products[asin].department == department}
        for relation in RELATIONS:
            linked, ends = np.unique(_links(members, relation).ravel(), return_inverse=True)
            asins = np.array(list(members), object)[linked]
            items = [(asin, members[asin].category, members[asin].title) for asin in asins]
            (subset := folder / f"{department}_{relation}").mkdir()
            pd.DataFrame(items, columns=["item_id", "category", "title"]).to_parquet(subset / "items.parquet")
            # Unlike np.save, this names a full disk as the cause of a short write.
            write_matrix(subset / "links.npy", (len(ends) // 2, 2), np.int64, [ends])
            rows = raw.read_records(features, (records[asin] for asin in asins))
            write_matrix(subset / "features.npy", (len(asins), raw.FEATURES), np.float32, rows)

    full = min(listed, raw.count_records(features)) >= FULL_SIZE
    notes = [
        f"{len(products):,} of {listed:,} products are for men or women and list both relations. Those "
        f"without features ({len(products) - len(records):,}) or without a link in this subset were left out."
    ]
    if not full:
        notes.append("These are not the full published files, so results are marked as stand-in.")
    (folder / "facts.json").write_text(json.dumps({"origin": "real" if full else "stand-in", "notes": notes}))


def _read_products(path: Path) -> tuple[dict[str, Product], int]:
    """The products that the paper keeps, and the number of all."""
    products = {}

    def may_be_kept(line: bytes) -> object:
        return b"bought_together" in line and b"also_bought" in line and MEN_OR_WOMEN.search(line)

    def take(product: Any) -> None:
        if "asin" not in product or not isinstance(related := product.get("related") or {}, dict):
            raise ValueError("it needs an asin, and a dict under related")
        first_path = (product.get("categories") or [[]])[0]
        root, department, category = [*first_path, "", "", ""][:3]
        if root == ROOT and department in DEPARTMENTS and all(name in related for name in RELATIONS):
            lists = {name: " ".join(related[name]) for name in RELATIONS}
            title = str(product.get("title") or "").encode(errors="replace").decode()
            products[product["asin"]] = Product(department, str(category), title, lists)

    return products, raw.scan_metadata(path, may_be_kept, take)


def _links(products: Mapping[str, Product], relation: str) -> np.ndarray:
    """Pairs of positions in `products`, each once whichever end lists it."""
    rows = {asin: row for row, asin in enumerate(products)}
    partners = Groups.from_lists(
        [rows[asin] for asin in product.related[relation].split() if asin in rows]
        for product in products.values()
    )
    low, high = np.sort([partners.owners, partners.members], axis=0)
    keys = np.unique((low * len(rows) + high)[low != high])
    return np.stack(np.divmod(keys, len(rows)), axis=1)
