"""Another system's suggestions, in the layout of an export, as a baseline."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from data_prep.catalog import Catalog
from data_prep.cells import refuse_rows
from data_prep.runtime.errors import InputError, some
from data_prep.tables import read_table, unescape_formulas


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
