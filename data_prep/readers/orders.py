"""What was bought together: orders.csv, or Shopify's orders_export*.csv. Nothing of the buyers is kept."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from data_prep.catalog import Catalog
from data_prep.groups import Groups
from data_prep.readers.outfit_files import item_rows
from data_prep.runtime.limits import MAX_LINE_BYTES
from data_prep.tables import Columns, find_table, find_tables, read_table

OTHER_NAMES = {
    "order_id": ("order", "order_number", "order_no", "order_name"),
    "item_id": ("sku", "variant_sku"),
    "cancelled_at": ("canceled_at",),
}
SHOPIFY_NAMES = OTHER_NAMES | {"order_id": ("name",), "item_id": ("lineitem_sku",)}
CANCELLED = r"(?i)\d\d|^(?:true|yes)$"  # and not NULL
GIFT_CARD = r"(?i)gift[ _-]?(?:card|certificate|voucher)"
MOST_ITEMS = 20  # a larger order is a reseller's, and says little of any two of its items


def with_orders(catalog: Catalog, dir: Path, columns: Columns | None) -> Catalog:
    paths = list(filter(None, [find_table(dir, "orders"), *find_tables(dir, "orders_export*")]))
    catalog = replace(catalog, baskets=Groups.from_lists([]))
    if not paths:
        return catalog
    parts = []
    for path in paths:
        # In any file but Shopify's, a name is the buyer's or the product's.
        names = SHOPIFY_NAMES if _is_shopifys(path) else OTHER_NAMES
        table = read_table(path, ["order_id", "item_id"], columns, names, may_be_empty=["item_id"])
        catalog = catalog.reading(
            path, {name: table.attrs["headers"][name] for name in ("order_id", "item_id")}
        )
        lines, notes = _lines(catalog, path, table)
        catalog = catalog.noting(*notes)
        parts.append(lines)

    lines = pd.concat(parts).drop_duplicates()
    baskets = Groups.from_owners(pd.factorize(lines["order_id"], sort=True)[0], lines["row"].to_numpy())
    is_single, is_huge = baskets.sizes < 2, baskets.sizes > MOST_ITEMS
    baskets = baskets.take(~is_single & ~is_huge).sorted()
    return replace(catalog, baskets=baskets).noting(
        f"{len(baskets):,} orders show what is bought together. {is_single.sum():,} of one item and "
        f"{is_huge.sum():,} of more than {MOST_ITEMS} were left out."
    )


def _is_shopifys(path: Path) -> bool:
    with path.open("rb") as file:
        return (
            path.name.lower().startswith("orders_export")
            or b"lineitem sku" in file.readline(MAX_LINE_BYTES).lower()
        )


def _lines(catalog: Catalog, path: Path, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Each line's order and item row. A line without a SKU goes by its name."""
    table = table.reindex(columns=[*OTHER_NAMES, "lineitem_name"], fill_value="")
    items = table["item_id"].str.removeprefix("'").mask(table["item_id"] == "", table["lineitem_name"])
    is_cancelled = table["order_id"].isin(table["order_id"][table["cancelled_at"].str.contains(CANCELLED)])
    is_gift = (items + table["lineitem_name"]).str.contains(GIFT_CARD) & ~is_cancelled
    kept = ~is_cancelled & ~is_gift
    rows, notes = item_rows(catalog, path, items[kept])
    for count, what in (
        (table["order_id"][is_cancelled].nunique(), "cancelled orders"),
        (is_gift.sum(), "gift cards"),
    ):
        if count:
            notes.append(f"{count:,} {what} in {path.name} were left out.")
    return pd.DataFrame({"order_id": table["order_id"][kept], "row": rows})[rows >= 0], notes
