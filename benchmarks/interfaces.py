"""The shop's features over HTTP and on the command line.

Over HTTP `seconds` is the median call. For a command it is one timing, from its start to its answer.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from benchmarks.serving import FEW_CALLS, catalog_in, detached, latencies, requests_on, server_of
from benchmarks.timing import durations

Figures = dict[str, dict[str, float]]


def http(run: Path) -> Figures:
    """The changes come last, since they alter what the other calls have to do."""
    requests = requests_on(catalog_in(run))
    anchors = list(dict.fromkeys(request["outfit"][0] for request in requests))
    partners, decided = anchors[FEW_CALLS:], []

    def send(method: str, path: str, body: Any = None) -> bytes:
        encoded = body and json.dumps(body).encode()
        connection.request(method, path, encoded, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != HTTPStatus.OK:
            raise RuntimeError(f"{method} {path} gave {response.status}: {response.read().decode()}")
        return response.read()

    def get(path: str, **query: str) -> bytes:
        return send("GET", f"{path}?{urlencode(query)}")

    def decide(action: str, items: list[str]) -> None:
        answer = send("POST", "/decisions", {"action": action, "items": items})
        decided.append(json.loads(answer)["decision_id"])

    def unseen(n: int) -> list[str]:
        return [*requests[-n - 1]["outfit"], anchors[n]]

    calls: dict[str, Callable[[int], object]] = {
        "looks": lambda n: send("POST", "/looks", {"outfit": [anchors[n]]}),
        "similar": lambda n: send("POST", "/similar", {"item": anchors[n]}),
        "search": lambda n: send("POST", "/search", {"text": requests[n]["category"]}),
        "review_queue": lambda n: send("POST", "/review_queue", {"top": 10}),
        "product page": lambda n: get("/product", id=anchors[n]),
        "product page again": lambda n: get("/product", id=anchors[n]),
        "items by id": lambda n: get("/items", id=anchors[n]),
        "items by words": lambda n: get("/items", search=requests[n]["category"]),
        "set_stock": lambda n: send("POST", "/stock", {"available": {anchors[n]: False}}),
        "pin": lambda n: decide("pin", [anchors[n], partners[n]]),
        "ban": lambda n: decide("ban", [anchors[n], partners[n + 1]]),
        "reject": lambda n: decide("reject", unseen(n + FEW_CALLS)),
        "approve": lambda n: decide("approve", unseen(n)),
        "decisions": lambda n: get("/decisions"),
        "metrics": lambda n: get("/metrics"),
        "withdraw an approval": lambda n: send("DELETE", f"/decisions/{decided.pop()}"),
    }
    with (
        detached(run) as own,
        server_of("compat_lit.serve", f"run={own}", "port=0", "log_requests=false") as address,
        closing(HTTPConnection(address)) as connection,
    ):
        return {name: latencies(call, list(range(FEW_CALLS))) for name, call in calls.items()}


def commands(run: Path) -> Figures:
    request = requests_on(catalog_in(run))[0]
    outfit = f"outfit=['{request['outfit'][0]}']"

    def recommend(words: list[str]) -> None:
        command = [sys.executable, "-m", "compat_lit.recommend", f"run={own}", *words]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    with detached(run) as own:
        actions = {
            "complete": outfit,
            "looks": outfit,
            "similar": outfit,
            "search": f"text='{request['category']}'",
            "embeddings": f"export={own / 'embeddings.parquet'}",
            "decisions": f"export={own / 'decisions.csv'}",
        }
        recommend([outfit])  # so that no timing includes the first checksums or compilation
        seconds = durations(recommend, ([f"action={name}", word] for name, word in actions.items()))
    return {name: {"seconds": taken} for name, taken in zip(actions, seconds, strict=True)}
