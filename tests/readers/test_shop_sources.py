"""Shopify exports, Merchant feeds, orders and photos by address. All synthetic, and on loopback."""

import io
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from compat_lit import InputError, Stylist
from compat_lit.web.api import stylist_app
from data_prep.features import remote_photos
from data_prep.readers import folder, merchant, shopify
from tests.support import COLOURS, command

CURRENT_HEADERS = {
    "Handle": "URL handle",
    "Body (HTML)": "Description",
    "Published": "Published on online store",
    "Variant SKU": "SKU",
    "Variant Price": "Price",
    "Variant Inventory Tracker": "Inventory tracker",
    "Variant Inventory Qty": "Inventory quantity",
    "Variant Inventory Policy": "Continue selling when out of stock",
    "Image Src": "Product image URL",
    "Variant Image": "Variant image URL",
}
KINDS = {"shirt": "Shirts", "jeans": "Jeans", "boot": "Boots"}


class Photos(BaseHTTPRequestHandler):
    """/COLOUR/anything is a photo. Other first parts name a way to fail."""

    def do_GET(self):
        self.server.asked.append((self.path, time.monotonic()))
        kind, is_first = self.path.split("/")[1], sum(path == self.path for path, _ in self.server.asked) == 1
        Image.new("RGB", (16, 16), COLOURS.get(kind, "grey")).save(photo := io.BytesIO(), "PNG")
        body = {"page": b"<html>", "huge": bytes(200_000)}.get(kind, photo.getvalue())
        self.send_response({"gone": 404, "busy": 429 if is_first else 200}.get(kind, 200))
        self.send_header("Retry-After", "1")
        self.send_header("Content-Length", str(len(body) + 10**6 * (kind in ("cut", "slow"))))
        self.end_headers()
        self.wfile.write(body)
        for _ in range(20 * (kind == "slow")):
            time.sleep(0.05)
            self.wfile.write(b" ")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPAT_LIT_CACHE", str(tmp_path / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Photos) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # the client hangs up on purpose
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def variants(url):
    """Each size of each colour. Yellow is sold out, and of blue only the dearer size is left."""
    for kind, number in ((kind, number) for kind in KINDS for number in (1, 2)):
        for colour, size in ((colour, size) for colour in COLOURS for size in "SM"):
            yield {
                "product": f"{kind}-{number}",
                "type": KINDS[kind],
                "colour": colour.title(),
                "size": size,
                "sku": f"0{kind}{number}{colour}{size}",
                "price": "1,020.00" if size == "M" else "19.90",
                "stock": 0 if colour == "yellow" or (colour, size) == ("blue", "S") else 3,
                "image": f"{url}/{colour}/{kind}-{number}.png?v=1",
            }


def write_export(dir, url="http://127.0.0.1", headers=None, more=()):
    rows, last = [], None
    for v in variants(url):
        first = {
            "Title": v["product"].title(),
            "Body (HTML)": "<p>Soft</p>\n<p>S,M,L</p>",
            "Type": v["type"],
            "Tags": "Women, New In",
        }
        first |= {
            "Published": "true",
            "Status": "active",
            "Option1 Name": "Size",
            "Option2 Name": "Color",
            "Image Src": v["image"],
        }
        row = {
            "Handle": v["product"],
            "Option1 Value": v["size"],
            "Option2 Value": v["colour"],
            "Variant SKU": f"'{v['sku']}",
        }
        row |= {
            "Variant Price": v["price"],
            "Variant Inventory Qty": str(v["stock"]),
            "Variant Inventory Policy": "deny",
        }
        row |= {
            "Variant Inventory Tracker": "shopify",
            "Variant Image": v["image"] if v["size"] == "M" else "",
        }
        rows.append(row | first if v["product"] != last else row)
        last = v["product"]
    rows += [{"Handle": last, "Image Src": f"{url}/gone/model.png"}, *more]
    dir.mkdir(exist_ok=True)
    pd.DataFrame(rows).rename(columns=headers or {}).to_csv(dir / "products_export_1.csv", index=False)
    return dir


def write_feed(dir, suffix, url="http://127.0.0.1"):
    rows = [
        {
            "id": v["sku"],
            "item_group_id": v["product"],
            "title": f"{v['product']} & co",
            "product_type": f"Women > {v['type']}",
            "color": v["colour"],
            "size": v["size"],
            "price": "2000.00 EUR",
            "sale_price": f"{v['price']} EUR",
            "availability": "in_stock" if v["stock"] else "out of stock",
            "image_link": v["image"],
            "gender": "female",
        }
        for v in variants(url)
    ]
    dir.mkdir(exist_ok=True)
    if suffix in ("csv", "tsv"):
        table = pd.DataFrame(rows).rename(columns=lambda name: name.replace("_", " "))
        table.to_csv(dir / f"feed.{suffix}", sep="," if suffix == "csv" else "\t", index=False)
        return dir
    shipping = "<g:shipping><g:price>5 USD</g:price></g:shipping>"
    entries = [shipping + "".join(f"<g:{k}>{escape(v)}</g:{k}>" for k, v in row.items()) for row in rows]
    google = 'xmlns:g="http://base.google.com/ns/1.0"'
    items = "".join(f"<item>{entry}</item>" for entry in entries)
    rss = f"<rss {google}><channel><title>Shop</title>{items}</channel></rss>"
    items = "".join(f"<entry><id>tag:1</id>{entry}</entry>" for entry in entries)
    atom = f'<feed xmlns="http://www.w3.org/2005/Atom" {google}>{items}</feed>'
    (dir / "feed.xml").write_text(rss if suffix == "rss" else atom)
    return dir


SOURCES = {
    "older Shopify": lambda dir: shopify.read(write_export(dir)),
    "current Shopify": lambda dir: shopify.read(write_export(dir, headers=CURRENT_HEADERS)),
    **{
        kind: lambda dir, kind=kind: merchant.read(write_feed(dir, kind))
        for kind in ("rss", "atom", "csv", "tsv")
    },
}


@pytest.mark.parametrize("source", SOURCES)
def test_sizes_collapse_into_one_item_for_each_colour(tmp_path, source):
    pd.DataFrame({"outfit_id": 1, "sku": ["0shirt1redS", "0shirt1redM", "0boot2blueM", "old"]}).to_csv(
        tmp_path / "outfits.csv", index=False
    )
    catalog = SOURCES[source](tmp_path)
    items = catalog.items.set_index("item_id")[
        ["product_id", "category", "available", "price", "gender", "image"]
    ]
    assert len(items) == 24 and items.loc[
        ["boot-2:red", "boot-2:blue", "boot-2:yellow"]
    ].to_numpy().tolist() == [
        ["boot-2", "Boots", available, price, "female", f"http://127.0.0.1/{colour}/boot-2.png?v=1"]
        for colour, available, price in [
            ("red", True, "19.90"),
            ("blue", True, "1020.00"),
            ("yellow", False, "19.90"),
        ]
    ]
    assert catalog.ids[catalog.groups.members].tolist() == ["shirt-1:red", "boot-2:blue"]


def test_shopifys_drafts_gift_cards_stock_policy_and_missing_types(tmp_path):
    product = {
        "Title": "Linen Dress with Belt",
        "Option1 Name": "Title",
        "Option1 Value": "Default Title",
        "Image Src": "http://127.0.0.1/a",
    }
    sold_out = {"Variant Inventory Qty": "0", "Variant Inventory Tracker": "shopify"}
    special = {
        "draft": {"Status": "draft"},
        "hidden": {"Published": "FALSE"},
        "gift": {"Gift Card": "true"},
        "no-photo": {"Image Src": ""},
        "backorder": sold_out | {"Variant Inventory Policy": "CONTINUE"},
        "untracked": sold_out | {"Variant Inventory Tracker": "", "Product Category": "Apparel > Skirts"},
        "sold-out": sold_out,
    }
    catalog = shopify.read(
        write_export(tmp_path, more=[product | own | {"Handle": name} for name, own in special.items()])
    )
    assert catalog.items[["item_id", "category", "available"]][24:].to_numpy().tolist() == [
        ["backorder", "Dress", True],
        ["untracked", "Skirts", True],
        ["sold-out", "Dress", False],
    ]
    for words in ("1 gift cards", "2 drafts", "no photo: no-photo", "3 items have no type"):
        assert words in catalog.summary()


def test_bad_exports_and_feeds_are_named(tmp_path):
    export, feed = write_export(tmp_path / "export"), write_feed(tmp_path / "feed", "rss") / "feed.xml"
    with pytest.raises(InputError, match="Use dataset=shopify"):
        folder.read(export)
    (export / "products_export_1 (1).csv").write_bytes((export / "products_export_1.csv").read_bytes())
    with pytest.raises(InputError, match="Remove the older export"):
        shopify.read(export)
    text = feed.read_text()
    for change, message in [
        (text[:-300], "not well-formed.*line 1"),
        (text.replace("19.90 EUR", "9 GBP", 1), "GBP, EUR"),
    ]:
        feed.write_text(change)
        with pytest.raises(InputError, match=message):
            merchant.read(feed.parent)


def write_orders(dir):
    """Red shirts are bought with green boots."""
    lines = [(f"#{n}", sku, "") for n in range(8) for sku in ("0shirt1redS", "0boot1greenM")]
    lines += [(f"#{n}", v["sku"], "") for n, v in enumerate(variants(""), 100)]
    lines += [
        (f"#{n + 200}", sku, "")
        for n in range(9)
        for sku in (f"0jeans1{'red' if n % 2 else 'blue'}M", "0shirt2blueM")
    ]
    lines += [("#huge", v["sku"], "") for v in variants("")]
    lines += [
        ("#1", "GIFTCARD-50", ""),
        ("#2", "old", ""),
        ("#x", "0shirt1redS", "2024-01-01"),
        ("#x", "0boot2blueM", ""),
    ]
    orders = pd.DataFrame(lines, columns=["Name", "Lineitem sku", "Cancelled at"]).assign(
        Email="ann@example.com"
    )
    orders.to_csv(dir / "orders_export_1.csv", index=False)


def train(dir, source):
    words = [
        f"dataset={source}",
        f"dataset.dir={dir}",
        f"out={dir / 'run'}",
        "backbone=colour",
        "logger=none",
    ]
    command("compat_lit.train", *words)
    return dir / "run"


@pytest.mark.parametrize("source", ["shopify", "merchant"])
def test_from_an_export_to_a_page_and_through_an_update(tmp_path, server, source, capsys):
    dir = (
        write_export(tmp_path / "shop", server.url)
        if source == "shopify"
        else write_feed(tmp_path / "shop", "csv", server.url)
    )
    run = train(dir, source)
    assert len(server.asked) == 24
    client = TestClient(stylist_app(Stylist.load(run)))
    found = client.post(
        "/complete", json={"outfit": ["0shirt1redM"], "category": "Boots", "block": ["0boot1redS"]}
    )
    assert found.json()["items"][0]["item_id"] == "boot-2:red"
    assert client.get("/thumbnail", params={"id": "0boot2redS"}).headers["content-type"] == "image/jpeg"
    assert client.get("/items", params={"search": "0boot2redS"}).json()["total"] == 1
    address = f"{server.url}/red/other.png"
    assert client.post("/complete", json={"outfit": [address]}).status_code == 422
    assert client.get("/thumbnail", params={"id": address}).status_code == 404

    def lead():
        scores = Stylist.load(run).rank("0shirt1redS", ["0boot1greenS", "0boot2greenS"]).set_index("item_id")
        return scores["score"]["boot-1:green"] - scores["score"]["boot-2:green"]

    assert abs(lead()) < 0.01
    write_orders(dir)
    table = next(dir.glob("products*.csv" if source == "shopify" else "feed.csv"))
    table.write_text(table.read_text().replace("red/jeans-1.png?v=1", "red/jeans-1.png?v=2"))
    command("compat_lit.update", f"run={run}")
    assert [path for path, _ in server.asked[24:]] == ["/red/jeans-1.png?v=2"]
    printed = capsys.readouterr().out
    for words in (
        "Orders: 17,",
        "1 gift cards",
        "1 cancelled orders",
        "1 of more than 20",
        "1 entries of orders_export",
    ):
        assert words in printed

    stylist = Stylist.load(run)
    assert lead() > 1 and "17 orders" in stylist.basis
    assert len(stylist.catalog.groups) == 0 and {
        len(look) for look in stylist.looks("0shirt1redS")["items"]
    } == {3}
    assert not any(b"example.com" in path.read_bytes() for path in run.rglob("*") if path.is_file())
    if source == "shopify":
        assert len(stylist.complete("0shirt1redS", "Boots", where={"tags": "new in"})) == 2
        assert stylist.complete("0shirt1redS", "Boots", where={"tags": "new"}).empty


def fetched(tmp_path, server, kinds, skip_bad=False):
    images = [f"{server.url}/{kind}/{number}.png" for number, kind in enumerate(kinds)]
    pd.DataFrame({"item_id": range(len(kinds)), "image": images}).to_csv(tmp_path / "items.csv", index=False)
    return remote_photos.with_fetched_photos(folder.read(tmp_path), skip_bad)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("gone", "answered 404"),
        ("page", "not a photo"),
        ("huge", "more than 100,000 bytes"),
        ("cut", "no whole answer"),
        ("slow", "took more than"),
    ],
)
def test_a_dead_link_leaves_its_item_out_and_is_named(tmp_path, server, monkeypatch, kind, reason):
    monkeypatch.setattr(remote_photos, "MAX_PHOTO_BYTES", 100_000)
    monkeypatch.setattr(remote_photos, "MOST_SECONDS", 0.5)
    catalog = fetched(tmp_path, server, ["red", kind, "blue"])
    assert (
        list(catalog.ids) == ["0", "2"]
        and f"/{kind}/1.png" in catalog.summary()
        and reason in catalog.summary()
    )
    assert sum(path.is_file() for path in (tmp_path / "cache/addresses").rglob("*")) == 2


def test_many_dead_links_stop_the_run_early_unless_they_are_to_be_skipped(tmp_path, server):
    kinds = ["red"] * 10 + ["gone"] * 200
    with pytest.raises(InputError, match="11 of the first 21 photos"):
        fetched(tmp_path, server, kinds)
    assert len(fetched(tmp_path, server, kinds, skip_bad=True)) == 10
    assert {count for path, count in Counter(path for path, _ in server.asked).items() if "red" in path} == {
        1
    }


def test_a_busy_server_is_asked_again_when_it_says(tmp_path, server):
    assert len(fetched(tmp_path, server, ["busy"])) == 1
    (_, first), (_, second) = server.asked
    assert second - first >= 1


def test_shopifys_alt_texts_and_gender_fields(tmp_path):
    first = {"Title": "Shirt", "Option1 Name": "Colour", "Google Shopping / Gender": ""}
    first |= {"Target gender (product.metafields.shopify.target-gender)": "male"}
    rows = [
        {
            "Handle": "s",
            "Option1 Value": colour,
            "Image Src": f"{colour}.jpg",
            "Image Alt Text": f"Tailored, in {colour}",
        }
        for colour in ("light blue", "blue", "red")
    ]
    pd.DataFrame([rows[0] | first, *rows[1:]]).to_csv(tmp_path / "products_export.csv", index=False)
    items = shopify.read(tmp_path).items
    assert (items["image"] == items["colour"] + ".jpg").all() and set(items["gender"]) == {"male"}


@pytest.mark.parametrize("group", ["N/A", "0"])
def test_a_feeds_placeholder_group_merges_nothing(tmp_path, group):
    (tmp_path / "feed.csv").write_text(
        f"id,title,color,item_group_id\na,Shirt,Red,{group}\nb,Jeans,Red,{group}\n"
    )
    assert list(merchant.read(tmp_path).ids) == ["a", "b"]


def test_plain_orders_go_by_their_number_and_never_by_a_name(tmp_path):
    (tmp_path / "items.csv").write_text("item_id\na\nb\nc\n")
    lines = "Name,SKU,cancelled_at\n1,Ann,a,NULL\n1,Ann,b,NULL\n2,Ann,c,NULL\n"
    (tmp_path / "orders.csv").write_text(f"Order No,{lines}")
    assert folder.read(tmp_path).baskets.members.tolist() == [0, 1]
    (tmp_path / "orders.csv").write_text(f"Receipt,{lines}")
    with pytest.raises(InputError, match="no column order_id"):
        folder.read(tmp_path)
