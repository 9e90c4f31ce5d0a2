"""The paper's tables on small files in the real formats, and what reaches W&B."""

import json
import struct
from functools import wraps
from pkgutil import resolve_name

import pandas as pd
import pytest
from wandb.proto.wandb_internal_pb2 import Record

from compat_lit import dashboard
from compat_lit.reporting import sweeps
from compat_lit.training import job
from tests.readers import raw_files
from tests.support import TINY_BACKBONE, command, train


def offline_run(folder):
    """Read W&B's log, which is in LevelDB's format: blocks of 32 KiB that hold chunks with a header."""
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    data, at, pending, records = path.read_bytes(), 7, b"", []
    while (at := at if -at % 32768 >= 7 or at % 32768 == 0 else at + -at % 32768) < len(data):
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending, at = pending + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # a whole record, or its last part
            records, pending = [*records, Record.FromString(pending)], b""
    (run,) = (record.run for record in records if record.HasField("run"))
    items = [item for record in records for item in (*record.history.item, *record.summary.update)]
    return {
        "tags": list(run.tags),
        "group": run.run_group,
        "config": {item.key: json.loads(item.value_json) for item in run.config.update},
        "logged": {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items},
        "artifacts": [record.artifact.name for record in records if record.HasField("artifact")],
        "exit": [record.exit.exit_code for record in records if record.HasField("exit")],
    }


def run_table(number, write, tmp_path, *overrides):
    (data := tmp_path / "data").mkdir()
    write(data)
    quick = ["trainer.max_steps=2", "logger=none", *TINY_BACKBONE]
    command(
        "compat_lit.train",
        "-m",
        f"experiment=table{number}",
        f"dataset.dir={data}",
        f"out={tmp_path / 'sweep'}",
        *quick,
        *overrides,
    )
    command("compat_lit.gather", f"sweep={tmp_path / 'sweep'}")
    summary = pd.read_csv(tmp_path / "sweep/summary.csv", dtype={"k": str})
    assert set(summary["origin"]) == {"stand-in"} and not summary["contender"].str.contains("published").any()
    assert "stand-in data" in (tmp_path / "sweep/summary.html").read_text()
    return summary.assign(model=summary["contender"].str.split().str[0])


def test_table_1(tmp_path):
    paper = run_table(1, raw_files.write_polyvore, tmp_path).query("protocol == 'paper'")
    assert {"paper", "siamese_frozen", "ranker", "blind"} <= set(paper["model"])
    assert len(paper.query("model == 'paper'")) == 2 * 4 * 3  # tasks, variants and values of k


def test_table_2(tmp_path):
    summary = run_table(2, raw_files.write_fashiongen, tmp_path, "model=paper")
    assert set(summary.query("protocol == 'paper'")["k"]) == {"0", "3", "15", "30"}


def test_table_3(tmp_path):
    summary = run_table(3, raw_files.write_amazon, tmp_path, "model=ranker", "k=[3,all]")
    assert summary["dataset"].nunique() == 4 and set(summary["task"]) == {"link", "retrieval"}


def test_table_4_and_transfer_by_hand(tmp_path):
    summary = run_table(
        4,
        raw_files.write_amazon,
        tmp_path,
        "dataset.relation=bought_together",
        "protocol=paper",
        "k=10",
        "logger=wandb",
    )
    assert len(summary.query("metric == 'accuracy' and model.str.startswith('paper')")) == 2 * 2 * 2
    (run,) = tmp_path.glob("sweep/amazon_men-paper-*")
    command(
        "compat_lit.evaluate",
        f"run={run}",
        "dataset=amazon_women",
        "protocol=paper",
        "k=10",
        f"out={tmp_path / 'moved'}",
        "logger=none",
    )
    in_sweep = pd.read_csv(run / "results.csv").query("dataset == 'amazon_women_bought_together'")
    assert pd.read_csv(tmp_path / "moved/results.csv")["value"].tolist() == in_sweep["value"].tolist()
    logged, shown = (
        offline_run(run),
        {panel.metrics[0].name for panel in dashboard.workspace("team", "project").sections[2].panels},
    )
    assert logged["group"] == "sweep" and len(shown & set(logged["logged"])) == 2


def test_real_results_stand_beside_the_published_ones():
    cell = ["polyvore", "polyvore", "real", "test", "paper", "fitb", "resampled", "all", "accuracy", "15"]
    results = pd.DataFrame(
        [[*cell, "paper", "0", 0.9, 3076, ""]],
        columns=[*sweeps.CELL, "contender", "seed", "value", "n", "detail"],
    )
    (section,) = sweeps.sections(results, sweeps.summarise(results), None)
    column = section.tables[0][1]["FITB %, resampled"]
    assert (column["paper k=15"], column["paper (published) k=15"]) == ("90.0", "92.7")


def test_wandb_gets_everything_offline_under_the_dashboards_keys(shop, tmp_path):
    run = train(
        shop,
        tmp_path / "run",
        "logger=wandb",
        "logger.tags=[a,b]",
        "trainer.max_steps=3",
        "k=[0,3,all]",
        photos=True,
    )
    found = offline_run(run)
    assert found["exit"] == [0] and found["tags"] == ["a", "b"]
    assert found["artifacts"] == []  # their files would lie outside the run folder
    assert [found["config"][key] for key in ("dataset_name", "model_name", "protocol", "k")] == [
        "shop",
        "ranker",
        "heldout",
        "0,3,all",
    ]
    assert {"results", "samples/0", "plots/Training_Validation_score"} <= set(found["logged"])
    fitb = pd.read_csv(run / "results.csv").query("task == 'fitb' and k == 'all'")["value"].iloc[0]
    by_model, against_k, _, curves = dashboard.workspace("team", "project").sections
    assert found["logged"][by_model.panels[0].metrics[0].name] == pytest.approx(fitb)
    for panel in (against_k.panels[3], *curves.panels):
        assert {panel.x, *panel.y} <= set(found["logged"])


def test_a_failed_job_closes_its_wandb_run(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "fit", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(shop, tmp_path / "run", "logger=wandb")
    assert offline_run(tmp_path / "run")["exit"] == [1]


def test_going_online_without_a_key_does_not_prompt(shop, tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "none"))
    with pytest.raises(SystemExit, match="wandb login"):
        train(shop, tmp_path / "run", "logger=wandb", "logger.mode=online")


@pytest.mark.parametrize("broken", ["wandb.init", "wandb.Run.log", "wandb.Run.finish"])
def test_tracking_never_costs_a_run(shop, tmp_path, monkeypatch, capsys, broken):
    monkeypatch.setattr(broken, wraps(resolve_name(broken))(lambda *arguments, **options: 1 / 0))
    run = train(shop, tmp_path / "run", "logger=wandb", "trainer.max_steps=1")
    assert (run / "run.json").exists() and (run / "results.csv").exists()
    assert "The logger failed" in capsys.readouterr().err


def test_validation_figures_have_keys_of_their_own(shop, tmp_path):
    run = train(shop, tmp_path, "logger=wandb", "trainer.max_steps=1", "split=valid", "k=0")
    found = offline_run(run)
    keys = [key for key in found["logged"] if "fitb" in key]
    assert found["config"]["split"] == "valid" and keys and all("valid/heldout/" in key for key in keys)
    results = pd.read_csv(run / "results.csv")
    assert results.columns[-1] == "split" and set(results["split"]) == {"valid"}


def test_where_the_papers_tables_differ_both_are_shown():
    name = "amazon_men_bought_together"
    cell = [name, name, "real", "test", "paper", "link", "original", "all", "accuracy", "3"]
    results = pd.DataFrame(
        [[*cell, "paper", "0", 0.9, 100]], columns=[*sweeps.CELL, "contender", "seed", "value", "n"]
    )
    (section,) = sweeps.sections(results.assign(detail=""), sweeps.summarise(results), None)
    column = section.tables[0][1][name]
    assert [column[f"paper, Table {number} (published) k=3"] for number in ("3", "4b")] == ["94.5", "82.7"]
    assert "94.5 in Table 3" in section.text
