"""A Google Merchant Center feed: feed.xml in RSS or Atom, or a table."""

from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from data_prep.catalog import Catalog
from data_prep.cells import ids_of
from data_prep.readers.folder import read_source
from data_prep.readers.items import product_ids
from data_prep.readers.variants import catalog_of_variants, first_given, last_level
from data_prep.runtime.errors import InputError, some
from data_prep.tables import Columns, find_table, read_table, with_our_names

GOOGLE = "{http://base.google.com/ns/1.0}"
ENTRIES = ("item", "entry")
OTHER_NAMES = {
    "sku": ("id",),
    "product_id": ("item_group_id",),
    "image": ("image_link",),
    "available": ("availability",),
    "category": ("product_type",),
    "colour": ("color",),
    "description": ("summary",),
}
ATTRIBUTES = ["title", "description", "link", "brand", "gender", "age_group", "material", "pattern"]
FURTHER = ["price", "sale_price", "sale_price_effective_date", "google_product_category"]


def read(dir: Path, columns: Columns | None = None, split_seed: int = 0) -> Catalog:
    return read_source(read_feed, dir, columns, split_seed)


def read_feed(dir: Path, columns: Columns | None) -> Catalog:
    if not (path := find_table(dir, "feed", (".xml", ".txt"))):
        raise InputError(
            f"{dir} has no feed.xml, feed.tsv or feed.csv. Save the feed there under such a name."
        )
    if path.suffix.lower() == ".xml":
        table = with_our_names(path, _entries(path), ["sku"], columns, OTHER_NAMES)
    else:
        table = read_table(path, ["sku"], columns, OTHER_NAMES)
    own = [
        name for name in columns or () if name not in (*OTHER_NAMES, *ATTRIBUTES, *FURTHER) and name in table
    ]
    names = [*OTHER_NAMES, *ATTRIBUTES, *own]
    headers = {name: header for name, header in table.attrs["headers"].items() if name in (*names, "price")}
    table = table.reindex(columns=[*names, *FURTHER], fill_value="")

    prices = table["price"].mask(_is_on_sale(table), table["sale_price"])
    if len(currencies := prices.str.extract(r"([A-Z]{3})", expand=False).dropna().unique()) > 1:
        raise InputError(
            f"{path} has prices in {some(currencies)}, which cannot be added up. Use one currency."
        )
    standard = table["google_product_category"].str.replace(r"^\d+( - |$)", "", regex=True)
    categories = last_level(first_given(table["category"], standard))
    groups = product_ids(path, table["product_id"], categories)
    has_group = groups != ""
    products = groups.where(has_group, ids_of(path, table["sku"]))
    variants = table[names].assign(product_id=products, category=categories, price=prices)
    differences = first_given(table["colour"], table["pattern"]).where(has_group, "")
    return catalog_of_variants(path, variants, differences).reading(path, headers)


def _entries(path: Path) -> pd.DataFrame:
    """A row for each. Of elements with one name, the first in Google's namespace counts."""
    rows = []
    try:
        for _, element in ElementTree.iterparse(path):
            if _name(element) in ENTRIES:
                children = sorted(element, key=lambda child: not child.tag.startswith(GOOGLE))
                rows.append({_name(c): (c.text or c.get("href", "")).strip() for c in reversed(children)})
                element.clear()
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not well-formed XML ({error}). Export it again.") from None
    if not rows:
        raise InputError(f"{path} has no <item> or <entry>. Use a product feed in RSS or Atom.")
    return pd.DataFrame(rows, range(1, len(rows) + 1), dtype="str").fillna("")


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _is_on_sale(table: pd.DataFrame) -> pd.Series:
    """Today. A sale without dates is on."""
    span = table["sale_price_effective_date"].str.extract(r"^(\S+?)\s*/\s*(\S+)$")
    start, end = (pd.to_datetime(span[n], format="ISO8601", utc=True, errors="coerce") for n in (0, 1))
    now = pd.Timestamp.now("UTC")
    return (table["sale_price"] != "") & ~(start > now) & ~(end < now)
