"""Sweeps: what is trained again, what is shared, and what `gather` sets against what."""

import shutil

import numpy as np
import pandas as pd
import pytest

from compat_lit.run import Run
from tests.support import command, edit_features, edit_table, train

QUICK = ["-m", "trainer.max_steps=2", "model.width=8"]


def fitb(path):
    return pd.read_csv(path).query("task == 'fitb' and slice == 'all'")


def test_a_sweep_trains_each_model_once_and_can_be_gathered(shop, tmp_path, capsys):
    arguments = ["-m", "trainer.max_steps=3", "label=a", "model=ranker", "seed=0,1", "k=0,3"]
    sweep = train(shop, tmp_path / "sweep", *arguments)
    assert len(list(sweep.glob("*/run.json"))) == 4 and capsys.readouterr().out.count("Reusing") == 2
    train(shop, sweep, *arguments)
    assert capsys.readouterr().out.count("already done") == 4

    command("compat_lit.gather", f"sweep={sweep}", "compare=[a,cosine]")
    runs = pd.concat(map(pd.read_csv, sweep.glob("*/results.csv"))).query(
        "task == 'fitb' and slice == 'all' and k == 3"
    )
    by_seed = runs.pivot(index="seed", columns="model", values="value")
    mean = pd.read_csv(sweep / "summary.csv").query("contender == 'a' and task == 'fitb' and k == 3")
    assert mean[["value", "deviation"]].iloc[0].tolist() == pytest.approx(
        by_seed["ranker"].agg(["mean", "std"]).tolist()
    )
    gap = pd.read_csv(sweep / "paired.csv").query("task == 'fitb' and k == 3").iloc[0]
    gaps = by_seed["ranker"] - by_seed["cosine"]
    assert [gap["value"], gap["high"]] == pytest.approx(
        [gaps.mean(), gaps.mean() + 12.7062 * gaps.sem()], abs=1e-5
    )


@pytest.mark.parametrize("varied", ["splits", "features"])
def test_a_model_is_set_against_the_baseline_on_its_own_data(shop, tmp_path, varied):
    noisy = shutil.copy(shop / "features.npz", tmp_path)
    edit_features(noisy, lambda matrix: matrix + np.random.default_rng(0).normal(size=matrix.shape))
    jobs = "dataset.split_seed=0,1" if varied == "splits" else f"dataset.features={shop}/features.npz,{noisy}"
    sweep = train(shop, tmp_path / "sweep", *QUICK, "k=0", jobs)
    runs = [fitb(path).set_index("model") for path in sweep.glob("*/results.csv")]
    assert runs[0].loc["cosine", "value"] != runs[1].loc["cosine", "value"]
    for run in runs:
        label, value = run["label"].iloc[0], run["value"]
        command("compat_lit.gather", f"sweep={sweep}", f"compare=['{label}',cosine]")
        assert fitb(sweep / "paired.csv")["value"].item() == pytest.approx(value["ranker"] - value["cosine"])
        summary = fitb(sweep / "summary.csv").set_index("contender")["value"]
        assert summary[f"cosine, beside {label}"] == pytest.approx(value["cosine"])
    if varied == "splits":
        with pytest.raises(SystemExit, match="share no data"):
            labels = [run["label"].iloc[0] for run in runs]
            command("compat_lit.gather", f"sweep={sweep}", f"compare={labels}")


def test_splits_under_one_label_are_repeats(shop, tmp_path):
    sweep = train(shop, tmp_path / "sweep", *QUICK, "k=0", "label=a", "dataset.split_seed=0,1")
    command("compat_lit.gather", f"sweep={sweep}", "compare=[a,cosine]")
    runs = [fitb(path).set_index("model")["value"] for path in sweep.glob("*/results.csv")]
    gap = fitb(sweep / "paired.csv").iloc[0]
    assert gap["seeds"] == 2
    assert gap["value"] == pytest.approx(np.mean([run["ranker"] - run["cosine"] for run in runs]))


def test_a_job_is_done_only_for_the_data_that_it_saw(shop, tmp_path, capsys):
    folder, words = shutil.copytree(shop, tmp_path / "shop"), [*QUICK, "k=0"]
    (job,) = train(folder, tmp_path / "sweep", *words).glob("catalog-*")
    edit_table(folder / "outfits.csv", lambda table: table[:-70])
    before = len(Run.load(job).catalog.groups)
    train(folder, job.parent, *words)
    assert "already done" not in capsys.readouterr().out and len(Run.load(job).catalog.groups) < before

    edit_table(folder / "outfits.csv", lambda table: table[:-70])
    command("compat_lit.update", f"run={job}")
    with pytest.raises(SystemExit, match="already exists"):
        train(folder, job.parent, *words)


def test_overwrite_trains_again_but_only_once(shop, tmp_path, capsys):
    train(shop, tmp_path / "sweep", *QUICK, "k=0,3")
    capsys.readouterr()
    train(shop, tmp_path / "sweep", *QUICK, "k=0,3", "overwrite=true")
    assert capsys.readouterr().out.count("Reusing") == 1


def test_jobs_that_calibrate_on_other_wrong_answers_share_no_training(shop, tmp_path, capsys):
    for match in ("[]", "[season]"):
        train(shop, tmp_path / "sweep", *QUICK, "k=0", f"dataset.match={match}")
    assert "Reusing" not in capsys.readouterr().out


def test_every_failed_job_is_named_by_the_sweep_and_by_gather(shop, tmp_path, capsys):
    sweep = tmp_path / "sweep"
    with pytest.raises(SystemExit, match=r"(?s)2 of the sweep's jobs failed.*dropout=2.*dropout=3"):
        train(shop, sweep, *QUICK, "k=0", "model.dropout=2,0.1,3")
    capsys.readouterr()
    command("compat_lit.gather", f"sweep={sweep}")
    for text in (capsys.readouterr().out, (sweep / "summary.html").read_text()):
        assert "2 jobs did not finish" in text and "dropout=2" in text and "dropout=3" in text


def test_neither_an_outdated_job_nor_a_second_evaluation_counts_as_a_repeat(shop, tmp_path, monkeypatch):
    sweep = train(shop, tmp_path / "sweep", *QUICK, "label=a", "seed=0,1")
    command("compat_lit.evaluate", f"run={next(sweep.glob('*seed0*'))}", "cutoffs=[29]", "logger=none")
    monkeypatch.setattr("compat_lit.training.job.fit", lambda *arguments: 1 / 0)
    with pytest.raises(SystemExit, match="1 of the sweep's jobs failed"):
        train(shop, sweep, *QUICK, "label=a", "seed=1", "overwrite=true")
    command("compat_lit.gather", f"sweep={sweep}")
    assert set(pd.read_csv(sweep / "summary.csv")["seeds"]) == {1}
