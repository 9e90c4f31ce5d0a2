"""One `complete` call beside implicit's ALS, on the run's own test outfits. `seconds` is the median."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.timing import durations
from compat_lit.run_folder import read_manifest
from data_prep.catalog import Catalog
from data_prep.catalog_files import load_catalog

CALLS = 500


def _catalog(run: Path) -> Catalog:
    return load_catalog(run / read_manifest(run)["state"])


def _requests(catalog: Catalog) -> list[dict[str, Any]]:
    categories, outfits = catalog.items["category"], catalog.split("test").take(slice(CALLS))
    blanks = [
        (np.delete(outfit, n % len(outfit)), outfit[n % len(outfit)]) for n, outfit in enumerate(outfits)
    ]
    return [{"outfit": catalog.ids[rest].tolist(), "category": categories[answer]} for rest, answer in blanks]


def _latencies(
    call: Callable[[Any], object], requests: list[Any], started: float | None = None
) -> dict[str, float]:
    call(requests[0])
    first = {} if started is None else {"first_answer": time.perf_counter() - started}
    p50, p99 = np.quantile(durations(call, requests), [0.5, 0.99])
    return {"seconds": p50, "p99": p99, **first}


def python(run: Path) -> dict[str, float]:
    requests, started = _requests(_catalog(run)), time.perf_counter()
    from compat_lit import Stylist

    stylist = Stylist.load(run)
    return _latencies(lambda request: stylist.complete(**request), requests, started)


def with_extras(run: Path, own_outfit: bool) -> dict[str, float]:
    """Calls that bring a new item's features or, at far more cost, an outfit as context."""
    from compat_lit import Stylist

    stylist = Stylist.load(run)
    features, requests = stylist.catalog.features, _requests(stylist.catalog)[: 3 if own_outfit else 100]
    for number, request in enumerate(requests):
        if own_outfit:
            request["context"] = [requests[number - 1]["outfit"]]
        else:
            request["outfit"][0] = np.float32(features[number])
    return _latencies(lambda request: stylist.complete(**request), requests)


def http(run: Path) -> dict[str, float]:
    requests, started = _requests(_catalog(run)), time.perf_counter()
    words = [sys.executable, "-m", "compat_lit.serve", f"run={run}", "port=0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = HTTPConnection(server.stdout.readline().partition("http://")[2].strip())

            def call(request: dict[str, Any]) -> object:
                connection.request(
                    "POST", "/complete", json.dumps(request).encode(), {"Content-Type": "application/json"}
                )
                return json.load(connection.getresponse())["items"]

            return _latencies(call, requests, started)
        finally:
            server.terminate()


def als(run: Path, in_category: bool) -> dict[str, float]:
    """The time of a call does not depend on what the factors hold, so they are not trained."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit asks
    catalog, model = _catalog(run), AlternatingLeastSquares(factors=512)
    model.item_factors = np.random.default_rng(0).standard_normal((len(catalog), 512), np.float32)
    pools = catalog.items.groupby("category").indices
    requests = [
        (sp.csr_matrix(np.float32(catalog.ids.isin(request["outfit"]))), pools[request["category"]])
        for request in _requests(catalog)
    ]
    return _latencies(
        lambda asked: model.recommend(
            0, asked[0], recalculate_user=True, items=asked[1] if in_category else None
        ),
        requests,
    )
