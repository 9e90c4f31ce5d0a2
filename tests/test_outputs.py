"""Every writer replaces its own earlier output, and nothing else unless it is told to."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from compat_lit import InputError, StyleMetric, Stylist
from data_prep.runtime.files import SCRATCH_PREFIX, atomic
from tests.support import command, files_of, train

MINE = "label,note\nmine,keep\n"


@pytest.fixture(scope="module")
def stylist(shop_run):
    return Stylist.load(shop_run)


def check_the_rule(path, *words):
    """For a command that writes `path`."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(MINE)
    before = files_of(path.parent)
    with pytest.raises(SystemExit, match=f"{path.name} already exists.*overwrite=true"):
        command(*words)
    assert files_of(path.parent) == before
    command(*words, "overwrite=true")
    assert path.read_bytes() != MINE.encode()
    command(*words)


@pytest.mark.parametrize("name", ["outfits.csv", "outfits.parquet"])
def test_export(shop_run, tmp_path, name):
    check_the_rule(tmp_path / name, "compat_lit.recommend", f"run={shop_run}", f"export={tmp_path / name}")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["results.csv", "details.csv", "report.html"])
def test_evaluate(shop_run, tmp_path, name):
    words = "compat_lit.evaluate", f"run={shop_run}", f"out={tmp_path}", "logger=none", "k=0"
    check_the_rule(tmp_path / name, *words)


@pytest.mark.parametrize("name", ["summary.csv", "paired.csv", "summary.html"])
def test_gather(shop_run, tmp_path, name):
    words = "compat_lit.gather", f"sweep={shop_run}", f"out={tmp_path}", "compare=[ranker,cosine]"
    check_the_rule(tmp_path / name, *words)


def test_an_export_spares_our_other_files_and_other_systems_suggestions(stylist, shop_run, tmp_path):
    theirs = pd.DataFrame({"item_id": ["a"], "category": "Tops", "rank": 1, "suggestion": "b", "score": 0.5})
    theirs.to_csv(tmp_path / "theirs.csv", index=False)
    theirs.to_parquet(tmp_path / "theirs.parquet")
    shutil.copy(shop_run / "results.csv", tmp_path)
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match="already exists"):
            stylist.export(path)


def test_a_style_metric_replaces_only_a_style_metric(shop_run, tmp_path):
    metric = StyleMetric(form="diagonal", strength=1).fit(np.eye(4), [[0, 1, 2], [1, 2, 3]])
    path = shutil.copy(next(shop_run.glob("state-*/weights.safetensors")), tmp_path)
    with pytest.raises(InputError, match="already exists"):
        metric.save(path)
    metric.save(path, overwrite=True)
    metric.save(path)
    assert StyleMetric.load(path).form_ == "diagonal"


def test_a_run_keeps_the_users_folders(shop, shop_run, tmp_path):
    run = shutil.copytree(shop_run, tmp_path / "run")
    for name in ("state-2024", "state-2", "state-1.bak"):
        shutil.copytree(run / "state-1", run / name)
    (run / "state-1/notes.txt").write_text("mine")
    mine = {name: data for name, data in files_of(run).items() if "state-1/" not in name or "notes" in name}
    for _ in range(2):
        Stylist.load(run).save(run, overwrite=True)
    now = files_of(run)
    assert {name for name in mine if now.get(name) != mine[name]} == {"run.json"}
    assert len(list(run.glob("state-*"))) == 5


def test_results_go_with_the_model_that_they_describe(shop, shop_run, tmp_path):
    run = train(shop, tmp_path / "run", "trainer.max_steps=1")
    command("compat_lit.evaluate", f"run={run}", "k=0", "logger=none")
    (run / "evaluations/notes.txt").write_text("mine")
    train(shop, run, "trainer.max_steps=2", "overwrite=true")
    assert [path.name for path in (run / "evaluations").iterdir()] == ["notes.txt"]
    Stylist.load(shop_run).save(run, overwrite=True)
    assert not (run / "results.csv").exists()


def test_the_next_writer_removes_a_killed_ones_draft_but_not_a_living_ones(tmp_path):
    script = (
        f"import os, pathlib, {atomic.__module__} as f\nwith f.atomic(pathlib.Path({str(tmp_path)!r}, 'a')):"
    )
    subprocess.run([sys.executable, "-c", f"{script} os._exit(1)"])
    assert list(tmp_path.glob(f"{SCRATCH_PREFIX}*/"))
    with atomic(tmp_path / "a") as first:
        first.write_text("a")
        with atomic(tmp_path / "b") as second:
            second.write_text("b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


@pytest.mark.parametrize("name", ["vectors.csv", "vectors.parquet"])
def test_embeddings(stylist, shop_run, tmp_path, name):
    path = tmp_path / name
    check_the_rule(path, "compat_lit.recommend", f"run={shop_run}", "action=embeddings", f"export={path}")
    written = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(path).set_index("item_id")
    pd.testing.assert_frame_equal(written, stylist.embeddings(), check_dtype=False, atol=1e-6)
    with pytest.raises(InputError, match="already exists"):
        stylist.export(path)
