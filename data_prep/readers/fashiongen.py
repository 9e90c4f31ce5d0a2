"""Fashion-Gen's products (Rostamzadeh et al. 2018), grouped into outfits by links that the user brings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
from PIL import Image
from scipy.sparse.csgraph import connected_components
from tqdm import tqdm

from data_prep.catalog import Catalog, item_table
from data_prep.groups import Groups
from data_prep.outfits import TEST, TRAIN, VALID, with_groups
from data_prep.readers.downloads import require
from data_prep.runtime.errors import InputError, some
from data_prep.runtime.files import cached_folder, fingerprint, remembered_digest
from data_prep.runtime.limits import MAX_PIXELS
from data_prep.tables import find_table, read_table

FILES = ("fashiongen_256_256_train.h5", "fashiongen_256_256_validation.h5")
COLUMNS = {
    "item_id": "input_productID",
    "category": "input_category",
    "gender": "input_gender",
    "season": "input_season",
    "pose": "input_pose",
    "title": "input_name",
}
LINKS_ADVICE = (
    "The public files hold no outfits: bring a table of product ids with the columns item_a,item_b, "
    "as links.csv there or as dataset.links=FILE."
)
SMALLEST, LARGEST = 3, 5
TRAINING_YEARS, HELD_OUT_YEAR = ("2015", "2016", "2017"), "2014"
VALID_SHARE = 2_683 / (2_683 + 3_104)  # of the held-out outfits, as in the paper


def read(dir: Path, links: Path | None = None, split_seed: int = 0) -> Catalog:
    require(dir, FILES, f"Fashion-Gen has no public address; ask its authors. {LINKS_ADVICE}")
    links = links or find_table(dir, "links") or dir / "links.csv"
    require(links.parent, [links.name], LINKS_ADVICE)
    table = read_table(links, ["item_a", "item_b"])
    photos = pd.concat([_photo_table(dir / name) for name in FILES])
    # Only the first pose, the front view: later ones may show the product worn with its whole outfit.
    products = photos.sort_values(["item_id", "pose"]).drop_duplicates("item_id").reset_index(drop=True)
    years = products["season"].str.extract(r"(\d{4})", expand=False)
    training, held_out = years.isin(TRAINING_YEARS).to_numpy(), (years == HELD_OUT_YEAR).to_numpy()

    ids = pd.Index(products["item_id"])
    pairs = np.stack([ids.get_indexer(table[end]) for end in ("item_a", "item_b")])
    known = (pairs >= 0).all(axis=0)
    pairs = pairs[:, known]
    pairs = pairs[:, training[pairs].all(axis=0) | held_out[pairs].all(axis=0)]
    rng = np.random.default_rng(split_seed % 2**63)
    outfits = connected_outfits(pairs, len(products), rng)
    unseen = rng.permutation(np.flatnonzero(held_out[outfits.members[outfits.offsets[:-1]]]))
    if len(unseen) < 2 or len(unseen) == len(outfits):
        raise InputError(
            f"{links} gives {len(outfits) - len(unseen):,} outfits of 2015-2017 and {len(unseen):,} of 2014, "
            f"too few to train, validate and test; {known.sum():,} of its {len(table):,} links join known "
            f"products. Link at least {SMALLEST} products for each outfit, by ids such as {some(ids[:3])}."
        )
    splits = np.full(len(outfits), TRAIN)
    splits[unseen] = TEST
    splits[unseen[: round(VALID_SHARE * len(unseen))]] = VALID

    used, members = np.unique(outfits.members, return_inverse=True)
    catalog = _items(dir, products.iloc[used]).noting(
        f"Of {len(table):,} links, {(~known).sum():,} name an unknown product and "
        f"{known.sum() - pairs.shape[1]:,} lie neither within 2014 nor within 2015-2017. They were left out, "
        f"as were {len(products) - len(used):,} products that are in no outfit.",
        "The paper's own links were never published, so results are marked as stand-in.",
    )
    names = pd.Index([" + ".join(ids[outfit]) for outfit in outfits])
    return with_groups(catalog, outfits.with_members(members), names, links, splits=splits)


def connected_outfits(pairs: np.ndarray, products: int, rng: np.random.Generator) -> Groups:
    """Distinct outfits of 3 to 5 connected products, from 2 × N links.

    A connected set of that size is one outfit. In a larger set, each product with at least two
    partners makes an outfit with up to four of them.
    """
    pairs = pairs[:, pairs[0] != pairs[1]]
    ends = np.concatenate([pairs, pairs[::-1]], axis=1)
    graph = sp.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(products, products))
    _, component = connected_components(graph, directed=False)
    sets = Groups.from_sizes(np.bincount(component), np.argsort(component, kind="stable"))
    partners = Groups.from_sizes(np.diff(graph.indptr), graph.indices).sample(LARGEST - 1, rng)
    centres = np.flatnonzero((sets.sizes[component] > LARGEST) & (partners.sizes >= SMALLEST - 1))
    outfits = {tuple(each) for each in sets.take((sets.sizes >= SMALLEST) & (sets.sizes <= LARGEST))}
    outfits |= {tuple(sorted([centre, *partners[centre]])) for centre in centres.tolist()}
    return Groups.from_lists(sorted(outfits))


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        file = h5py.File(path, locking=False)
    except OSError as error:
        raise InputError(f"{path} is cut off or not an HDF5 file ({error}). Copy it again.") from None
    with file:
        yield file


def _photo_table(path: Path) -> pd.DataFrame:
    """One row per photo, with its place in the file."""
    with _opened(path) as file:
        if missing := [key for key in ("input_image", *COLUMNS.values()) if key not in file]:
            raise InputError(f"{path} has no {some(missing)}. Use Fashion-Gen's published file.")
        pixels = file["input_image"]
        is_rgb = pixels.dtype == np.uint8 and pixels.shape[3:] == (3,)
        aligned = all(file[key].size == len(pixels) for key in COLUMNS.values())
        if not (is_rgb and aligned and pixels.shape[1] * pixels.shape[2] <= MAX_PIXELS):
            raise InputError(
                f"{path} should hold N × 256 × 256 × 3 bytes in input_image, and N values in each other "
                "column. Use Fashion-Gen's published file."
            )
        columns = {name: list(map(_text, file[key][()].ravel())) for name, key in COLUMNS.items()}
        return pd.DataFrame(columns, dtype="str").assign(file=path.name, row=range(len(pixels)))


def _text(cell: object) -> str:
    if not isinstance(cell, bytes):
        return str(cell)
    try:
        return cell.decode().strip()
    except UnicodeDecodeError:  # the published files mix UTF-8 and Latin-1
        return cell.decode("latin-1").strip()


def _items(dir: Path, products: pd.DataFrame) -> Catalog:
    products = products.assign(image=products["file"] + "_" + products["row"].astype("str") + ".png")

    def unpack(folder: Path) -> None:
        for name, part in products.sort_values("row").groupby("file"):
            with _opened(dir / name) as file:
                pixels = file["input_image"]
                for photo in tqdm(part.itertuples(), desc=name, total=len(part), unit="photo"):
                    Image.fromarray(pixels[photo.row]).save(folder / photo.image, compress_level=1)

    key = fingerprint([remembered_digest(dir / name) for name in FILES], products["image"].tolist())
    items = item_table(products.drop(columns=["pose", "file", "row"]))
    return Catalog("fashiongen", items, photo_dir=cached_folder("photos", key, unpack), origin="stand-in")
