"""Whole commands on a catalogue folder."""

import json
import runpy
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.workloads import as_overrides, catalog_of, settings


def prepare(folder: Path) -> dict[str, float]:
    start, catalog = time.perf_counter(), catalog_of(folder)
    seconds = time.perf_counter() - start
    incidence = catalog.groups.incidence(len(catalog))
    neighbours = (incidence.T @ incidence).count_nonzero(axis=1) - 1
    return {"seconds": seconds, "edges": neighbours.clip(min=0).sum() / 2, "largest_hub": neighbours.max()}


def step_seconds(folder: Path, steps: int, *overrides: str) -> float:
    """The median step of a real training, with the making of its batch."""
    from pytorch_lightning.profilers import SimpleProfiler

    from compat_lit.training.fitting import fit

    config = settings(*as_overrides(folder), f"trainer.max_steps={steps}", *overrides)
    config["trainer"] |= {"profiler": (profiler := SimpleProfiler()), "enable_progress_bar": False}
    with TemporaryDirectory() as checkpoints:
        fit(catalog_of(folder), config, Path(checkpoints))
    parts = "[_TrainingEpochLoop].train_dataloader_next", "run_training_batch"
    return float(np.median(np.sum([profiler.recorded_durations[part] for part in parts], axis=0)[1:]))


def _command(module: str, *overrides: str) -> None:
    sys.argv = [module, *overrides]
    with redirect_stdout(sys.stderr):
        runpy.run_module(f"compat_lit.{module}", run_name="__main__")


def update(folder: Path, run: Path) -> None:
    _command("update", f"run={run}", *as_overrides(folder)[1:])


def train(folder: Path, run: Path, *overrides: str) -> dict[str, float]:
    start = time.perf_counter()
    _command("train", *as_overrides(folder), f"out={run}", *overrides)
    fitb = pd.read_csv(run / "results.csv").query("task == 'fitb' and slice == 'all'")
    steps = json.loads((run / "run.json").read_bytes())["history"][-1]["step"]
    return {"seconds": time.perf_counter() - start, "steps": steps, "fitb": fitb["value"].iloc[0]}
