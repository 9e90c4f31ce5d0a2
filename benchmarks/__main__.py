"""python -m benchmarks [NAME ...]: each side of each comparison in a process of its own."""

import math
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.timing import apart

Side = tuple[str, Any, float]  # its name, seconds (or several figures), and peak gigabytes
RESULTS = Path("runs/benchmarks")


def _precisions() -> dict[str, bool]:
    """Where bf16 is only emulated, it would slow the peer down."""
    return {"bf16": True, "fp32": False} if apart("paper_model.has_bf16")[0] else {"fp32": False}


def step(work: Path) -> Iterator[Side]:
    folder, _ = apart("workloads.polyvore", work)
    yield "ours", *apart("paper_model.our_step", folder)
    for name, bf16 in _precisions().items():
        yield f"PyG, {name}", *apart("paper_model.pyg_step", folder, bf16)


def questions(work: Path) -> Iterator[Side]:
    folder, _ = apart("workloads.polyvore", work)
    yield "ours", *apart("paper_model.batched_questions", folder)
    yield "a whole-graph pass each", *apart("paper_model.question_by_question", folder)


def ranker(work: Path) -> Iterator[Side]:
    folder, _ = apart("workloads.mango", work)
    yield f"ours, on {folder.name}", *apart("paper_model.ranker_training", folder, work)
    for name, bf16 in _precisions().items():
        yield f"500 PyG steps, {name}", *apart("paper_model.pyg_500_steps", folder, bf16)
    few, _ = apart("workloads.few_looks", work, 300)
    yield "ours, with 300 looks", *apart("paper_model.ranker_training", few, work)


def photos(work: Path) -> Iterator[Side]:
    for name, bf16 in _precisions().items():
        yield f"ours, {name}", *apart("photos.ours", work, bf16)
    yield "one at a time, fp32", *apart("photos.plain", work)


def amazon(work: Path) -> Iterator[Side]:
    apart("amazon_reader.write_files", work / "amazon")
    yield "ours", *apart("timing.seconds_of", "amazon_reader.ours", work / "amazon")
    yield "literal_eval loop", *apart("timing.seconds_of", "amazon_reader.plain", work / "amazon")


def _calls(run: Path) -> Iterator[Side]:
    yield "complete", *apart("serving.python", run)
    yield "ALS, within the category", *apart("serving.als", run)
    for name, figures in apart("serving.other_calls", run)[0].items():
        yield name, figures, math.nan
    yield "export of one category", *apart("serving.export", run)
    yield "over HTTP", apart("serving.http", run, False)[0], math.nan
    yield "ALS over HTTP", apart("serving.http", run, True)[0], math.nan
    for interface in ("http", "commands"):
        for name, figures in apart(f"interfaces.{interface}", run)[0].items():
            yield f"{interface}: {name}", figures, math.nan


def _mango_run(work: Path) -> Path:
    if not (run := work / "served").exists():
        apart("scale.train", apart("workloads.mango", work)[0], run, "refit=false")
    return run


def serving(work: Path) -> Iterator[Side]:
    return _calls(_mango_run(work))


def serving_10x(work: Path) -> Iterator[Side]:
    run = shutil.copytree(_mango_run(work), work / "served-10x")
    apart("scale.update", apart("workloads.tiled", work, 10)[0], run)
    yield from _calls(run)
    for name, figures in apart("recall.recalls", run)[0].items():
        yield f"through the index: {name}", figures, math.nan


def startup(work: Path) -> Iterator[Side]:
    for name, words in {
        "import compat_lit": ["-c", "import compat_lit"],
        "train --help": ["-m", "compat_lit.train", "--help"],
        "a config error": ["-m", "compat_lit.train", "model=missing"],
        "import torch": ["-c", "import torch"],
    }.items():
        yield name, apart("timing.command_seconds", *words)[0], math.nan


def scale(work: Path, items: int = 100_000) -> Iterator[Side]:
    folder, _ = apart("workloads.shop", work, items, items * 5 // 8, items // 50_000)
    yield "prepare", *apart("scale.prepare", folder)
    yield "train, evaluate and save", *apart("scale.train", folder, run := work / f"run-{items}")
    yield from _calls(run)


def million(work: Path) -> Iterator[Side]:
    """Not run by default: it takes about half an hour, and 30 GB of disk."""
    return scale(work, 1_000_000)


DEFAULT = [step, questions, ranker, photos, amazon, serving, serving_10x, scale, startup]


def main(names: list[str]) -> None:
    known = {benchmark.__name__: benchmark for benchmark in (*DEFAULT, million)}
    if set(names) - set(known):
        sys.exit(f"Choose among: {' '.join(known)}")
    RESULTS.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as work:
        os.environ["COMPAT_LIT_CACHE"] = str(Path(work, "cache"))
        for benchmark in [known[name] for name in names] or DEFAULT:
            rows = []
            for side, figures, peak in benchmark(Path(work)):
                figures = figures if isinstance(figures, dict) else {"seconds": figures}
                rows.append({"side": side, **figures, "peak_gb": peak})
                print(rows[-1], file=sys.stderr)
            table = pd.DataFrame(rows)
            table.insert(2, "times_first", table["seconds"] / table["seconds"][0])
            table.to_csv(RESULTS / f"{benchmark.__name__}.csv", index=False)
            shown = table.to_string(index=False, na_rep="", float_format="{:.4g}".format)
            print(f"\n{benchmark.__name__}\n{shown}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
