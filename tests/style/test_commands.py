import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from compat_lit.style import run as run_module
from data_prep.tables import read_table, unescape_formulas

QUICK = {"metric__form": "diagonal", "metric__strength": 0.01}
URL = "https://example.org/a_b/"


def printed_command(output):
    return shlex.split(re.findall(r"-m compat_lit\.style (.*)", output)[-1])


def test_fit_validate_and_search_keep_ids_as_text(shop, tmp_path, style):
    run, found = tmp_path / "a run, é=1", tmp_path / "found"
    assert "Nearest in style to 00123" in style(*printed_command(style("fit", dataset__dir=shop, out=run)))
    assert read_table(run / "importances.csv")["feature"].iloc[0] == "tone"
    tones = read_table(shop / "features.csv").set_index("item_id")["tone"].astype(int)
    for query in ("123", "1e5", "null", "=1+1", "é, (1)"):
        assert f"Nearest in style to {query}\n" in style("search", run=run, query=query)
    style("search", run=run, query="$a_$", top=30, out=found)
    cells = read_table(found / "nearest.csv")["item_id"]
    assert "'=1+1" in set(cells)
    ids = list(unescape_formulas(cells))
    assert sorted(ids) == sorted(tones.index.drop("$a_$"))
    assert abs(tones[ids[0]] - tones["$a_$"]) == 1
    assert Image.open(found / "nearest.png").width == 1200
    assert style("search", run=run, query="NA", category="lamp & shade").count("lamp & shade") == 8

    style("validate", dataset__dir=shop, out=found, **QUICK)
    means = pd.read_csv(found / "validation.csv").groupby("test").mean()
    assert len(means) == 2 and (means["learned"] > means["euclidean"] + 0.1).all()
    with pytest.raises(SystemExit, match="already exists"):
        style("fit", dataset__dir=shop, out=run)


def test_a_full_disk_leaves_no_folder(shop, tmp_path, style, monkeypatch):
    def full(path):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(run_module, "flush", full)
    with pytest.raises(SystemExit, match="No space"):
        style("start", dataset__dir=shop, out=tmp_path / "study")
    assert list(tmp_path.iterdir()) == []


def test_photos_go_through_a_backbone_and_a_new_one_can_be_the_query(shop, tmp_path, style):
    folder = shutil.copytree(shop, tmp_path / "photos", ignore=shutil.ignore_patterns("features.csv"))
    backbone = {"backbone": "test_resnet", "backbone__pretrained": "false", "backbone__crop": 32}
    style("fit", dataset__dir=folder, out=tmp_path / "run", **backbone, **QUICK)
    query = shutil.copy(folder / "images/5.png", tmp_path / "new photo (1).png")
    shutil.rmtree(folder)
    assert "=1+1" in style("search", run=tmp_path / "run", query=query, top=1)


def results(batch_file, answer, worker):
    """What the platform gives back when `worker` has done every batch."""
    batch = read_table(batch_file)
    table = batch.add_prefix("Input.").assign(
        HITId="h" + batch["sheet"], AssignmentId=worker + batch["sheet"], WorkerId=worker
    )
    rows = batch.iloc[:, 1:].map(lambda url: int(url.removeprefix(URL).removesuffix(".jpg"))).to_numpy()
    sides = [["left" if letter == "L" else "right" for letter in answer(row.reshape(25, 3))] for row in rows]
    return table.join(pd.DataFrame(sides, table.index, [f"Answer.q{n}" for n in range(1, 26)]))


def test_a_whole_study_through_crowd_files(shop, tmp_path, style, careful):
    run, out, file = tmp_path / "study", tmp_path / "crowd", tmp_path / "results.csv"
    plan = {"study__pairs": "[chair:lamp & shade]", "study__rounds": 1, "study__batches": 2}
    style("start", dataset__dir=shop, out=run, **plan, **QUICK)
    with pytest.raises(SystemExit, match="0 of 5 control questions"):
        style("export", run=run, url=URL, out=out)
    with pytest.raises(SystemExit, match="no metric yet"):
        style("search", run=run, query="123")
    style("controls", run=run, triplets=shop / "triplets.csv")
    style("export", run=run, url=URL, out=out)
    posted = (out / "batch.csv").read_text()
    assert set(re.findall(r"\$\{(\w+)\}", (out / "template.html").read_text())) == set(
        posted.split()[0].split(",")[1:]
    )
    style("export", run=run, url=URL, out=out)
    assert (out / "batch.csv").read_text() == posted

    good = results(out / "batch.csv", careful, "=1+1")[:1]
    skipping = results(out / "batch.csv", careful, "007")[1:].assign(**{"Answer.q3": ""})
    for spoiled, message in (
        ({"Answer.q9": "up"}, "row 3: answer.q9 'up'"),
        ({"Input.sheet": "b1"}, "not exported"),
    ):
        pd.concat([good, skipping.assign(**spoiled)]).to_csv(file, index=False)
        with pytest.raises(SystemExit, match=message):
            style("import", run=run, results=file, out=out)
    pd.concat([good, skipping, good]).to_csv(file, index=False, sep=";", encoding="utf-8-sig")
    for new in (2, 0):
        assert f"3 rows, {new} of them new" in style("import", run=run, results=file, out=out)
        review = pd.read_csv(out / "review.csv", dtype=str)
        assert list(review["WorkerId"]) == ["'=1+1", "007", "'=1+1"]
        assert list(review["Approve"].notna()) == list(review["Reject"].isna()) == [True, False, True]

    assert "Wrote 1 batches" in style("export", run=run, url=URL, out=out)
    results(out / "batch.csv", careful, "cat").to_csv(file, index=False)
    search = printed_command(style("import", run=run, results=file, out=out))
    assert style(*search).count("lamp & shade") == 8
    with pytest.raises(SystemExit, match="has metrics for chair:lamp & shade"):
        style(*search, category="table")
    style("status", run=run, out=out)
    assert pd.read_csv(out / "rounds.csv")["rejection_rate"][0] == pytest.approx(1 / 3)
    assert "40 rows give 40 votes" in style(
        "validate", dataset__dir=shop, triplets=out / "triplets.csv", **QUICK
    )


def test_simulated_raters_teach_the_style_and_careless_ones_are_rejected(shop, tmp_path, style):
    settings = {"crowd__label": "shade", "crowd__repeats": 1, "crowd__careless": 0.6, "study__rounds": 2}
    style("simulate", dataset__dir=shop, out=tmp_path / "out", **settings, **QUICK)
    table = pd.read_csv(tmp_path / "out/simulation.csv")
    last = table[table["round"] == 2]
    assert len(last) == 3 and (last["held_out"] > last["euclidean"] + 0.1).all()
    assert (table["paid"] >= 125 * table["round"]).all() and table["rejection_rate"].max() > 0
    assert np.asarray(Image.open(tmp_path / "out/simulation.png")).std() > 0
    assert "finished" in style("status", run=tmp_path / "out")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name a command"),
        (["serch"], "Nearest: search"),
        (["search", "run=x"], "query is needed"),
        (["serve", "run=x", "study.rounds=3"], "serve does not use study"),
        (["status", "run=nowhere"], "has no style.json"),
        (["validate", "metric.form=round"], "metric.form=round"),
    ],
)
def test_mistakes_get_a_short_message(style, words, message):
    with pytest.raises(SystemExit, match=message):
        style(*words)


@pytest.mark.parametrize(
    "name", ["nearest.csv", "nearest.png", "validation.csv", "triplets.csv", "batch.csv"]
)
def test_a_users_file_is_replaced_only_on_request(shop, tmp_path, style, name):
    run, out = tmp_path / "run", tmp_path / "out"
    style("fit" if "nearest" in name else "start", dataset__dir=shop, out=run, **QUICK)
    if name == "batch.csv":
        style("controls", run=run, triplets=shop / "triplets.csv")
    word, settings = {
        "validation.csv": ("validate", {"dataset__dir": shop, **QUICK}),
        "triplets.csv": ("status", {"run": run}),
        "batch.csv": ("export", {"run": run, "url": URL}),
    }.get(name, ("search", {"run": run, "query": "123"}))
    out.mkdir()
    shutil.copy(shop / "triplets.csv", out / name)
    with pytest.raises(SystemExit, match=f"{name} already exists"):
        style(word, out=out, **settings)
    assert [path.read_bytes() for path in out.iterdir()] == [(shop / "triplets.csv").read_bytes()]
    style(word, out=out, overwrite=True, **settings)
    style(word, out=out, **settings)


def test_overwriting_a_study_leaves_none_of_it_and_all_else(shop, tmp_path, style):
    run = tmp_path / "run"
    style("start", dataset__dir=shop, out=run, **QUICK)
    (run / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="already exists"):
        style("fit", dataset__dir=shop, out=run, **QUICK)
    style("fit", dataset__dir=shop, out=run, overwrite=True, **QUICK)
    assert "distance" in style("search", run=run, query="123") and (run / "notes.txt").exists()
