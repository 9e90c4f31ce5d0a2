"""Decisions, stock and updates on a running server, and who may make them."""

import itertools
import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest.mock import Mock

import httpx
import pytest
import uvicorn
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from compat_lit import InputError, Stylist
from compat_lit.run import Run
from compat_lit.web import served
from compat_lit.web.access import Access
from compat_lit.web.api import stylist_app
from tests.support import command, edit_table

TOKEN, SHOP = "a-long-enough-token", "https://shop.test"
BEARER = {"authorization": f"Bearer {TOKEN}"}
PAIR = ["red-0-3", "blue-2-4"]
WRITES = [
    ("/decisions", {"action": "approve", "items": PAIR}),
    ("/decisions", {"action": "pin", "items": PAIR}),
    ("/stock", {"available": {PAIR[0]: False}}),
]


def offered(client):
    answer = client.post("/complete", json={"outfit": PAIR[:1], "category": "Footwear", "top": 100})
    return [item["item_id"] for item in answer.raise_for_status().json()["items"]]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_decisions_are_made_listed_and_withdrawn(own_run):
    client = TestClient(stylist_app(Stylist.load(own_run)))
    pin = client.post("/decisions", json={"action": "pin", "items": PAIR}).json()
    assert offered(client)[0] == PAIR[1]
    (listed,) = client.get("/decisions").json()["decisions"]
    assert listed == pin | {"action": "pin", "items": PAIR, "time": listed["time"]}
    assert f"{pin['decision_id']},pin,{PAIR[1]}," in client.get("/decisions?format=csv").text
    assert client.delete(f"/decisions/{pin['decision_id']}").json() == pin
    assert offered(client)[0] != PAIR[1] and client.get("/decisions").json() == {"decisions": []}

    assert client.post("/stock", json={"available": {PAIR[1]: False, "new": False}}).json() == {
        "unknown_ids": ["new"]
    }
    assert PAIR[1] not in offered(client)
    assert client.get("/items", params={"id": PAIR[1]}).json()["items"][0]["available"] is False


def test_a_change_that_cannot_be_stored_is_not_acknowledged(own_run):
    client = TestClient(stylist_app(Stylist.load(own_run)))
    (own_run / "decisions.sqlite").mkdir()
    response = client.post("/decisions", json={"action": "pin", "items": PAIR})
    assert response.status_code == 503 and str(own_run) not in response.text
    assert offered(client)[0] != PAIR[1]


@pytest.mark.parametrize(
    ("access", "headers", "status"),
    [
        (Access(), {}, 200),
        (Access(), {"origin": "http://testserver", "sec-fetch-site": "same-origin"}, 200),
        (Access(), {"origin": SHOP}, 403),
        (Access(), {"origin": "null"}, 403),
        (Access(), {"sec-fetch-site": "same-site"}, 403),
        (Access(origins=(SHOP,)), {"origin": SHOP}, 403),
        (Access(), {"x-forwarded-for": "192.0.2.1"}, 403),
        (Access(is_loopback=False), {}, 403),
        (Access(is_loopback=False), {"authorization": "Bearer None"}, 403),
        (Access(is_loopback=False, token=TOKEN), {}, 401),
        (Access(is_loopback=False, token=TOKEN), {"authorization": f"Bearer {TOKEN}x"}, 401),
        (Access(is_loopback=False, token=TOKEN), BEARER, 200),
        (Access(token=TOKEN), {}, 401),
    ],
)
def test_who_may_write(shop_run, access, headers, status):
    stylist = Stylist(Run.load(shop_run))
    ban, available = stylist.decide("ban", ["red-1-3", "red-2-3"]), stylist.available.sum()
    client = TestClient(stylist_app(stylist, access), headers=headers)
    responses = [*(client.post(path, json=body) for path, body in WRITES), client.delete(f"/decisions/{ban}")]
    assert {response.status_code for response in responses} == {status}
    changed = (["pin", "approve"], available - 1) if status == 200 else (["ban"], available)
    assert (stylist.decisions()["action"].tolist(), stylist.available.sum()) == changed
    assert offered(client)


@pytest.mark.parametrize(
    "settings",
    [{"token": "short"}, {"token": "é" * 20}, {"origins": ("shop.test",)}, {"origins": (f"{SHOP}/page",)}],
)
def test_a_weak_token_or_a_wrong_origin_is_refused(settings):
    with pytest.raises(InputError, match=r"token needs|is no origin"):
        Access(**settings)


def test_the_command_takes_the_token_and_is_read_only_beyond_loopback_without_it(own_run, monkeypatch):
    def run(server, sockets):
        sockets[0].close()
        client = TestClient(server.config.app, "http://localhost", headers=BEARER | {"origin": SHOP})
        allowed = client.get("/health").headers["access-control-allow-origin"]
        seen.append((client.post(WRITES[2][0], json=WRITES[2][1]).status_code, allowed))

    seen = []
    monkeypatch.setattr(uvicorn.Server, "run", run)
    monkeypatch.setattr("compat_lit.web.server.is_loopback", lambda host: False)
    for token in ("", TOKEN):
        monkeypatch.setenv("COMPAT_LIT_TOKEN", token)
        command("compat_lit.serve", f"run={own_run}", "port=0", f"origins=[{SHOP}/]")
    assert seen == [(403, SHOP), (200, SHOP)]


def test_sixteen_clients_get_no_error_and_no_stale_stock_through_ten_updates(
    own_run, tmp_path, address, monkeypatch
):
    monkeypatch.setattr(served, "POLL_SECONDS", 0.05)
    client = httpx.Client(base_url=address(stylist_app(Stylist.load(own_run))), timeout=60)
    shoes, gone, done = offered(client), [], threading.Event()

    def shopper(number):
        count = 0
        while not done.wait(0.2):
            count, known_gone = count + 1, set(gone)
            if number % 2:
                assert known_gone.isdisjoint(offered(client))
            else:
                page = client.get("/product", params={"id": PAIR[0], "top": 100, "looks": 0})
                assert not any(f'"{item}"' in page.raise_for_status().text for item in known_gone)
        return count

    def state():
        return client.get("/health").json()["state"]

    with closing(client), ThreadPoolExecutor(16) as pool:
        shoppers = pool.map(shopper, range(16))
        try:
            for reported, listed in zip(shoes[:10], shoes[10:20], strict=True):
                client.post("/stock", json={"available": {reported: False}}).raise_for_status()
                gone.append(reported)
                before = state()
                edit_table(
                    tmp_path / "shop/items.csv", lambda table, item=listed: table[table["item_id"] != item]
                )
                command("compat_lit.update", f"run={own_run}")
                wait_until(lambda before=before: state() != before)
                gone.append(listed)
        finally:
            done.set()
        assert min(shoppers) > 0 and state().startswith("state-11-")


def test_a_damaged_folder_leaves_the_old_state_in_service(own_run, monkeypatch):
    monkeypatch.setattr(served, "POLL_SECONDS", 0.02)
    with TestClient(stylist_app(Stylist.load(own_run))) as client:
        (own_run / "run.json").rename(own_run / "away")
        wait_until(lambda: client.get("/health").json()["status"] == "outdated")
        assert offered(client)
        (own_run / "away").rename(own_run / "run.json")
        Stylist.load(own_run).decide("pin", PAIR)  # as another process would
        wait_until(lambda: offered(client)[0] == PAIR[1] and client.get("/health").json()["status"] == "ok")


def test_a_link_that_is_pointed_at_another_run_is_followed(own_run, features_run, tmp_path):
    (link := tmp_path / "current").symlink_to(features_run)
    stylist = Stylist.load(link)
    link.unlink()
    link.symlink_to(own_run)
    assert stylist.latest().state == Run.load(own_run).state != stylist.state


def test_a_new_state_is_indexed_for_search_only_if_the_old_one_was_searched(own_run, monkeypatch):
    searched, other = Stylist.load(own_run), Stylist.load(own_run)
    searched.search("red")
    Stylist.load(own_run).add(outfits=[PAIR]).save(own_run, overwrite=True)
    assert [own.latest()._text_search.is_in_use for own in (searched, other)] == [True, False]

    monkeypatch.setattr(Stylist, "search", Mock(side_effect=InputError("The weights could not be loaded.")))
    assert searched.latest().state != searched.state


def test_a_kill_loses_no_acknowledged_decision(own_run):
    arguments = [sys.executable, "-m", "compat_lit.serve", f"run={own_run}", "port=0", "log_requests=false"]
    acknowledged = []

    def decide(root):
        with suppress(httpx.TransportError), httpx.Client(base_url=root, timeout=60) as client:
            for pair in itertools.combinations(Run.load(own_run).catalog.ids, 2):
                answer = client.post("/decisions", json={"action": "ban", "items": pair})
                acknowledged.append(answer.json()["decision_id"])

    with (
        subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor() as pool,
    ):
        try:
            deciding = pool.submit(decide, server.stdout.readline().split()[-1])
            wait_until(lambda: len(acknowledged) > 20)
        finally:
            server.kill()
    deciding.result()
    assert set(acknowledged) <= set(Stylist.load(own_run).decisions()["decision_id"])


def test_requests_are_logged_and_counted_under_a_few_labels(app_with, caplog):
    client = TestClient(app_with())
    with caplog.at_level(logging.INFO, "compat_lit.web.monitoring"):
        offered(client)
        client.post(WRITES[1][0], json=WRITES[1][1], headers=BEARER)
        for path in ("/a%0Ab", "/c"):
            client.get(path)
    assert "POST /complete 200" in caplog.messages[0] and "GET /a%0Ab 404" in caplog.messages[2]
    assert TOKEN not in caplog.text
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert samples["compat_lit_requests_total", "GET", "other", "404"] == 2
    assert samples["compat_lit_request_seconds_count", "POST", "/complete"] == 1
    assert samples["compat_lit_decisions", "pin"] == 1
