import sqlite3

from fastapi.testclient import TestClient
from playwright.sync_api import expect

from compat_lit.style.study.controls import count_controls
from compat_lit.style.study.crowd import export_batches
from compat_lit.style.study.pages import owner_app, rater_app
from data_prep.tables import read_table

KEYS = {"L": "ArrowLeft", "R": "ArrowRight"}


def shown(page):
    sources = page.eval_on_selector_all(
        "#question img", "images => images.map(image => image.getAttribute('src'))"
    )
    return [int(source.removeprefix("pictures/").removesuffix(".jpg")) for source in sources]


def press(page, key):
    page.keyboard.press(key)
    page.wait_for_selector("body[aria-busy=false]")


def test_a_rater_does_a_batch_by_keyboard_through_a_reload_and_a_full_disk(
    new_desk, address, page, careful, monkeypatch
):
    queue = new_desk(batches=1, rounds=1)
    page.goto(address(rater_app(queue)))
    page.get_by_label("Your name").fill("<b>Ann</b>")
    press(page, "Enter")
    first = shown(page)
    press(page, "ArrowLeft")
    press(page, "Backspace")
    assert shown(page) == first
    expect(page.locator("#L")).to_have_attribute("aria-pressed", "true")
    for _ in range(3):
        press(page, KEYS[careful([shown(page)])])

    page.reload()
    page.get_by_label("Your name").fill(" <b>ann</b>")
    press(page, "Enter")
    expect(page.locator("#count")).to_have_text("4 of 25")

    def full(*arguments):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(queue, "answer", full)
        press(page, "ArrowLeft")
    expect(page.get_by_role("alert")).to_contain_text("cannot save")
    expect(page.locator("#count")).to_have_text("4 of 25")

    for _ in range(22):
        press(page, KEYS[careful([shown(page)])])
    page.get_by_role("button", name="Another batch").click()
    expect(page.locator("#message")).to_have_text("The study is finished.")
    assert list(queue.study.answers()["rater"]) == ["<b>ann</b>"] * 20


def test_the_owner_sets_skips_and_takes_back_controls(new_desk, address, page):
    study = new_desk().study
    before = set(study.store.rows("SELECT anchor, near, far FROM controls"))
    page.goto(address(owner_app(study, "secret")) + "/secret/")
    page.wait_for_selector("body[aria-busy=false]")
    press(page, "ArrowDown")
    anchor, left, right = shown(page)
    press(page, "ArrowRight")
    assert set(study.store.rows("SELECT anchor, near, far FROM controls")) == before | {(anchor, right, left)}
    press(page, "Backspace")
    assert (anchor, right, left) not in study.store.rows("SELECT anchor, near, far FROM controls")


def test_the_crowd_template_sends_what_import_reads(new_desk, page, tmp_path):
    export_batches(new_desk(), "https://example.org", tmp_path)
    task = (tmp_path / "template.html").read_text()
    for name in read_table(tmp_path / "batch.csv"):
        task = task.replace(f"${{{name}}}", "data:,")
    page.set_content(f"<form>{task}</form>")
    assert "${" not in task and not page.evaluate("document.forms[0].checkValidity()")
    page.eval_on_selector_all("[value=right]", "inputs => inputs.forEach(input => input.click())")
    sent = page.evaluate("Object.fromEntries(new FormData(document.forms[0]))")
    assert sent == {f"q{number}": "right" for number in range(1, 26)}


def test_raters_learn_nothing_of_the_controls_and_cannot_change_a_finished_batch(new_desk, careful):
    queue = new_desk()
    client = TestClient(rater_app(queue))
    batch = client.post("/batch", json={"rater": "ann"}).json()
    assert set(batch) == {"sheet", "questions", "choices"} and set(batch["choices"]) == {"."}
    mine = {"rater": "ann", "sheet": batch["sheet"]}
    for position, side in enumerate(careful(batch["questions"])):
        assert client.post("/answer", json=mine | {"position": position, "side": side}).json() is None
    answers = queue.study.answers()
    for position in range(25):
        client.post("/answer", json=mine | {"position": position, "side": "L"})
    assert len(answers) == 20 and queue.study.answers().equals(answers)
    for wrong in ({"rater": "bob"}, {"position": 25}, {"side": "LL"}, {"rater": " "}):
        assert client.post("/answer", json=mine | {"position": 0, "side": "L"} | wrong).status_code == 422


def test_only_the_secret_address_sets_controls_and_only_pictures_are_served(new_desk):
    queue = new_desk()
    raters, owner = TestClient(rater_app(queue)), TestClient(owner_app(queue.study, "secret"))
    for client, path in (
        (raters, "/control"),
        (raters, "/secret/control"),
        (owner, "/control"),
        (owner, "/x/control"),
    ):
        assert client.post(path, json={"triplet": [0, 1, 2]}).status_code == 404
    assert "secret" not in owner.get("/openapi.json").text
    assert owner.post("/secret/control", json={"triplet": [0, 1, 99]}).status_code == 422
    assert count_controls(queue.study) == 8
    paths = ("pictures/0.jpg", "pictures/24.jpg", "pictures/-1.jpg", "study.sqlite")
    assert [raters.get(path).status_code for path in paths] == [200, 404, 404, 404]
