"""The file of suggestions for every item: written by `Stylist.export`, read as a baseline by `evaluate`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from tqdm import tqdm

from compat_lit.advice.scene import as_list
from compat_lit.advice.shelf import Filters, Shelf
from compat_lit.models.scorer import chunks
from compat_lit.outputs import claim
from data_prep.catalog import Catalog
from data_prep.errors import InputError, some
from data_prep.files import atomic
from data_prep.groups import Groups
from data_prep.tables import column_name, escape_formulas, read_table, refuse_rows, unescape_formulas

SCHEMA = pa.schema(
    {
        "item_id": pa.string(),
        "category": pa.string(),
        "rank": pa.int32(),
        "suggestion": pa.string(),
        "score": pa.float32(),
    }
)
# Another system's file may have the same header, so a CSV file's first score must be spelled as ours is.
SIGNATURES = {
    ".csv": ",".join(SCHEMA.names) + r"\n($|.*,1,.*,-?\d+\.\d{4}\n)",
    ".parquet": "".join(f"{column.name}: {column.type}\n" for column in SCHEMA) + "$",
}


def all_suggestions(
    shelf: Shelf, top: int, category: str | Sequence[str] | None, filters: Filters
) -> Iterator[pd.DataFrame]:
    scene, ids = shelf.stage.scene([]), shelf.stage.catalog.ids
    names = list(dict.fromkeys(as_list(category)) or shelf.categories)
    codes = [shelf.code("category", name) for name in names]
    # Items that agree in the attributes to match can share their pools.
    match, passing = as_list(filters.get("match")), shelf.permitted(filters)
    matched = [shelf.coded(column_name(name))[0] for name in match]
    kinds = pd.Series(np.arange(len(ids))).groupby(matched or np.zeros(len(ids))).indices.values()
    with tqdm(total=len(ids), desc="Export", unit="item") as progress:
        for kind in kinds:
            permitted = shelf.matching(scene, kind[:1], match, passing)
            for anchors in (kind[part] for part in chunks(len(kind), 2**22 // shelf.by_category.sizes.max())):
                for name, code in zip(names, codes, strict=True):
                    best, scores = shelf.best(
                        scene.scorer, Groups.from_matrix(anchors[:, None]), shelf.pool(code, permitted), top
                    )
                    ranks = np.arange(len(scores)) - best.offsets[best.owners] + 1
                    columns = ids[anchors[best.owners]], name, ranks, ids[best.members], scores
                    yield pd.DataFrame(dict(zip(SCHEMA.names, columns, strict=True)))
                progress.update(len(anchors))


def write_suggestions(parts: Iterable[pd.DataFrame], path: Path, overwrite: bool) -> None:
    """Write the parts as they come, so that memory does not follow the size of the file."""
    if path.suffix.lower() not in SIGNATURES:
        raise InputError(f"{path} must end in .csv or .parquet.")
    claim(path, SIGNATURES[path.suffix.lower()], overwrite)
    with atomic(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".parquet":
            with pq.ParquetWriter(file, SCHEMA) as writer:
                for part in parts:
                    writer.write_table(pa.Table.from_pandas(part, SCHEMA, preserve_index=False))
        else:
            file.write(f"{','.join(SCHEMA.names)}\n".encode())
            for part in parts:
                escape_formulas(part).to_csv(file, header=False, index=False, float_format="%.4f")


def read_suggestions(path: Path, catalog: Catalog) -> sp.csr_array:
    """Items × items, holding 1 / place of each suggestion among those of its category for that item.

    The order comes from `rank`, else from `score`, else from the order of the rows.
    """
    table = read_table(path, ["item_id", "suggestion"])
    ids = [
        table[name] if path.suffix.lower() == ".parquet" else unescape_formulas(table[name])
        for name in ("item_id", "suggestion")
    ]
    pairs = pd.DataFrame({"item": catalog.ids.get_indexer(ids[0]), "other": catalog.ids.get_indexer(ids[1])})
    for name, sign in (("rank", 1), ("score", -1)):
        if name in table and "order" not in pairs:
            numbers = pd.to_numeric(table[name], errors="coerce")
            refuse_rows(path, table[name], numbers.isna(), "is not a number. Write it as in 2 or 0.75")
            pairs["order"] = sign * numbers.to_numpy()
    known = ((pairs["item"] >= 0) & (pairs["other"] >= 0)).to_numpy()
    if not known.any():
        raise InputError(
            f"{path} has no row with two items of {catalog.name}, whose ids look like {some(catalog.ids, 2)}."
        )
    if not known.all():
        first = table.index[~known][0]
        print(f"{path}: left out {(~known).sum():,} rows that name an unknown item, such as row {first}.")
    pairs = pairs[known].sort_values("order", kind="stable") if "order" in pairs else pairs[known]
    pairs = pairs.drop_duplicates(["item", "other"])
    places = pairs.groupby([pairs["item"], catalog.codes("category")[pairs["other"]]]).cumcount() + 1
    return sp.csr_array(
        ((1 / places).to_numpy(np.float32), (pairs["item"], pairs["other"])), shape=(len(catalog),) * 2
    )
