"""Calls on a run's own test outfits, beside implicit's ALS. `seconds` is the median."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from benchmarks.timing import durations, peak_gigabytes
from compat_lit.run_folder import MANIFEST, read_manifest
from data_prep.catalog import Catalog
from data_prep.catalog_files import load_catalog

CALLS = 500
FEW_CALLS = 20
CLIENTS = 16
Request = dict[str, Any]


def catalog_in(run: Path) -> Catalog:
    return load_catalog(run / read_manifest(run)["state"])


def requests_on(catalog: Catalog) -> list[Request]:
    categories, outfits = catalog.items["category"], catalog.split("test").take(slice(CALLS))
    blanks = [
        (np.delete(outfit, n % len(outfit)), outfit[n % len(outfit)]) for n, outfit in enumerate(outfits)
    ]
    return [{"outfit": catalog.ids[rest].tolist(), "category": categories[answer]} for rest, answer in blanks]


@contextmanager
def detached(run: Path) -> Iterator[Path]:
    """A run with the same state, whose decisions and stock reach neither `run` nor the catalogue's folder."""
    manifest = read_manifest(run)
    manifest["settings"]["dataset"]["dir"] = None
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / MANIFEST).write_text(json.dumps(manifest))
        (folder / manifest["state"]).symlink_to(run.resolve() / manifest["state"])
        yield folder


def latencies(call: Callable[[Any], object], requests: list[Any]) -> dict[str, float]:
    call(requests[0])
    p50, p99 = np.quantile(durations(call, requests[1:]), [0.5, 0.99])
    return {"seconds": p50, "p99": p99}


def python(run: Path) -> dict[str, float]:
    requests, started = requests_on(catalog_in(run)), time.perf_counter()
    from compat_lit import Stylist

    stylist = Stylist.load(run)
    stylist.complete(**requests[0])
    first = {"first_answer": time.perf_counter() - started, "gb_by_then": peak_gigabytes()}
    return latencies(lambda request: stylist.complete(**request), requests) | first


def other_calls(run: Path) -> dict[str, dict[str, float]]:
    from compat_lit import Stylist

    with detached(run) as own:
        calls = _calls_on(Stylist.load(own))
        return {name: latencies(call, list(range(FEW_CALLS))) for name, call in calls.items()}


def _calls_on(stylist: Any) -> dict[str, Callable[[int], object]]:
    """The changes come last, since they alter what the other calls have to do."""
    requests, features = requests_on(stylist.catalog), stylist.catalog.features
    anchors = [request["outfit"][0] for request in requests]

    def unseen(n: int) -> list[str]:
        return [*requests[-n - 1]["outfit"], anchors[n]]

    def item(n: int) -> dict[str, Any]:
        return {"item_id": f"new-{n}", "features": features[n], "category": requests[n]["category"]}

    def ask(n: int) -> object:
        return stylist.complete(**requests[n])

    return {
        "with no category": lambda n: stylist.complete(anchors[n]),
        "with a new item": lambda n: stylist.complete([np.float32(features[n])], requests[n]["category"]),
        "with an own outfit": lambda n: stylist.complete(**requests[n], context=[unseen(n)]),
        "looks": lambda n: stylist.looks(anchors[n]),
        "similar": lambda n: stylist.similar(anchors[n]),
        "search": lambda n: stylist.search(requests[n]["category"]),
        "review_queue": lambda n: stylist.review_queue(),
        "set_stock": lambda n: stylist.set_stock({anchors[n]: False}),
        "ban": lambda n: stylist.decide("ban", [anchors[n + 100], anchors[n + 200]]),
        "approve": lambda n: stylist.decide("approve", unseen(n)),
        "approve, and ask about it": lambda n: (stylist.decide("approve", unseen(n + 50)), ask(n + 50)),
        "add an outfit": lambda n: stylist.add(outfits=[unseen(n + 100)]),
        "add an item": lambda n: stylist.add([item(n)]),
        "complete, after all these": lambda n: ask(n + 300),
    }


def export(run: Path) -> float:
    """Every item's best in the largest category."""
    from compat_lit import Stylist

    stylist, path = Stylist.load(run), run.with_suffix(".parquet")
    category = stylist.catalog.items["category"].mode()[0]
    stylist.complete(stylist.catalog.ids[:1], category)
    return durations(lambda name: stylist.export(path, category=name), [category])[0]


@contextmanager
def server_of(*words: str) -> Iterator[str]:
    with subprocess.Popen([sys.executable, "-m", *words], stdout=subprocess.PIPE, text=True) as server:
        try:
            _, address = server.stdout.readline().split("http://")
            yield address.strip()
        finally:
            server.terminate()


def http(run: Path, is_als: bool) -> dict[str, float]:
    """One client's wait, and then the requests a second that CLIENTS get, on the same cores."""
    requests = requests_on(catalog_in(run))

    def client(own: list[Request]) -> dict[str, float]:
        connection = HTTPConnection(address)

        def call(request: Request) -> object:
            connection.request(
                "POST", "/complete", json.dumps(request).encode(), {"Content-Type": "application/json"}
            )
            return json.load(connection.getresponse())["items"]

        return latencies(call, own)

    ours = "compat_lit.serve", f"run={run}", "port=0", "log_requests=false"
    with server_of(*(("benchmarks.serving", str(run)) if is_als else ours)) as address:
        alone, start = client(requests), time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(client, [requests[n % 4 :: 4] for n in range(CLIENTS)]))
        return alone | {"per_second": CLIENTS * len(requests) / 4 / (time.perf_counter() - start)}


class Als:
    """The time of a call does not depend on what the factors hold, so they are not trained."""

    def __init__(self, catalog: Catalog) -> None:
        from implicit.cpu.als import AlternatingLeastSquares
        from threadpoolctl import threadpool_limits

        threadpool_limits(1, "blas")  # as implicit asks
        self.catalog, self.model = catalog, AlternatingLeastSquares(factors=512)
        self.model.item_factors = np.random.default_rng(0).standard_normal((len(catalog), 512), np.float32)
        self.pools = catalog.items.groupby("category").indices

    def liked(self, outfit: list[str]) -> sp.csr_matrix:
        rows = [self.catalog.ids.get_loc(item) for item in outfit]
        return sp.csr_matrix((np.ones(len(rows), np.float32), rows, [0, len(rows)]), (1, len(self.catalog)))

    def recommend(self, liked: sp.csr_matrix, category: str) -> tuple[np.ndarray, np.ndarray]:
        return self.model.recommend(0, liked, recalculate_user=True, items=self.pools[category])

    def complete(self, outfit: list[str], category: str, **unused: object) -> pd.DataFrame:
        rows, scores = self.recommend(self.liked(outfit), category)
        ids = self.catalog.column("item_id")
        return pd.DataFrame({"item_id": [ids[row] for row in rows], "score": scores.astype(float)})


def als(run: Path) -> dict[str, float]:
    """It is spared looking up the ids and making a table."""
    model = Als(catalog := catalog_in(run))
    requests = [(model.liked(request["outfit"]), request["category"]) for request in requests_on(catalog)]
    return latencies(lambda request: model.recommend(*request), requests)


def serve_als(run: Path) -> None:
    from compat_lit import Stylist
    from compat_lit.web.api import stylist_app
    from compat_lit.web.server import serve

    app = stylist_app(stylist := Stylist.load(run))
    stylist.complete = Als(stylist.catalog).complete
    serve(app, "127.0.0.1", 0)


if __name__ == "__main__":
    serve_als(Path(sys.argv[1]))
