"""The command line: configs, quoting, errors and sweeps."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from benchmarks.workloads import settings
from compat_lit.reporting.tables import RESULT_COLUMNS
from data_prep.runtime.cli import quote_override
from data_prep.runtime.settings import CONF
from tests.support import TINY_BACKBONE, command, train

COMMANDS = [
    "data_prep",
    *(
        f"compat_lit.{name}"
        for name in [
            "train",
            "evaluate",
            "recommend",
            "update",
            "serve",
            "curve",
            "gather",
            "dashboard",
            "style",
        ]
    ),
]


@pytest.mark.parametrize(
    "path", sorted(CONF.glob("*/*.yaml")), ids=lambda path: f"{path.parent.name}={path.stem}"
)
def test_every_config_composes(path):
    composed = settings(f"{path.parent.name}={path.stem}")
    assert composed["model"]["_target_"] and composed["dataset"]["_target_"]


def test_help_and_config_errors_do_not_import_torch():
    script = f"""
import contextlib, runpy, sys
import data_prep.prepare
assert "compat_lit" not in sys.modules
for module, argument in [*((module, "--help") for module in {COMMANDS}), ("compat_lit.train", "k=many")]:
    sys.argv = [module, argument]
    with contextlib.suppress(SystemExit):
        runpy.run_module(module, run_name="__main__")
assert "torch" not in sys.modules
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.count("Set with KEY=VALUE") == len(COMMANDS)


@given(
    st.text("a1_é ()=&[]{}$\\:'.#", min_size=1).filter(lambda text: text == text.strip() and text[0] != "'")
)
def test_values_reach_the_program_as_typed(text):
    def parsed(argument):
        quoted = quote_override(argument, ["run"], [], ["outfit"])
        assert (
            quote_override(quoted, ["run"], [], ["outfit"]) == quoted
        )  # Lightning starts DDP processes with these
        (override,) = OverridesParser.create().parse_overrides([quoted])
        return OmegaConf.to_container(OmegaConf.create([override.value()]), resolve=True)[0]

    assert parsed(f"run={text},x") == f"{text},x"
    assert parsed(f"outfit=[214181831_1,{text},'a,b']") == ["214181831_1", text, "a,b"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model=papre", "Could not find 'model/papre'"),
        ("model.widht=3", "model.widht"),
        ("model.dropout=2", "model.dropout=2: Input should be less than 1"),
        ("model.layer._target_=dgl.nn.GATConv", r"needs num_heads. Add \+model.layer.num_heads"),
        ("+callbacks.mine._target_=os.getcwd", "not a Callback class"),
        ("accelerator=abacus", "accelerator=abacus does not work"),
        ("trainer.precision=64", "Unknown trainer.precision"),
        ("k=-1", "k=-1"),
        ("+trainer.epochs=3", "trainer.* settings"),
        ("dataset.match=[saison]", "Nearest: season"),
        ("backbone=dinov2", "no backbone is used"),
        ("model._target_=os.getcwd", "not a Module class"),
    ],
)
def test_a_wrong_setting_ends_in_one_message(shop, tmp_path, override, message):
    with pytest.raises(SystemExit, match=message):
        train(shop, tmp_path / "run", override)


def test_awkward_names_stay_text_and_printed_commands_work(shop, tmp_path, capsys):
    folder = shutil.copytree(shop, tmp_path / "é (1), a=b")
    for name in ("items.csv", "outfits.csv"):
        (folder / name).write_text((folder / name).read_text().replace("red-", "=<script> 'red'-"))
    for photo in folder.glob("images/red-*"):
        photo.rename(photo.with_name(photo.name.replace("red-", "=<script> 'red'-")))
    run = train(folder, tmp_path / "it's $run, é=1", "trainer.max_steps=2", "label==1+1", photos=True)
    assert list(pd.read_csv(run / "results.csv").columns) == RESULT_COLUMNS
    assert set(pd.read_csv(run / "results.csv")["label"]) == {"'=1+1"}
    report = (run / "report.html").read_text()
    assert "&lt;script&gt;" in report and "<script" not in report and "data:image/jpeg" in report
    _, _, *printed = shlex.split(capsys.readouterr().out.partition("Next:")[2].splitlines()[0])
    command(*printed)
    assert "score" in capsys.readouterr().out


def test_the_demo_needs_no_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = ["dataset.items=96", "dataset.outfits=80", "trainer.max_steps=2", "logger=none", *TINY_BACKBONE]
    for _ in range(2):
        command("compat_lit.train", *small)
    assert sorted(path.name for path in Path("runs").iterdir()) == ["demo-ranker", "demo-ranker-2"]
    assert "synthetic data" in Path("runs/demo-ranker/report.html").read_text()


def test_a_closed_pipe_is_no_error(shop_run):
    words = [
        sys.executable,
        "-m",
        "compat_lit.gather",
        f"sweep={shop_run}",
        f"out={shop_run.parent}/gathered",
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_broken_or_missing_hydra_plugin_is_named(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="hydra/launcher/ray needs its Hydra plugin"):
        command("compat_lit.train", "-m", "hydra/launcher=ray")
    (tmp_path / "hydra_plugins").mkdir()
    (tmp_path / "hydra_plugins/faulty.py").write_text("open('absent')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = subprocess.run([sys.executable, "-m", "data_prep"], capture_output=True, text=True)
    assert "faulty.py is broken" in done.stderr and "Traceback" not in done.stderr
