"""python -m benchmarks [NAME ...]: each side of each comparison in a process of its own."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.timing import apart

Side = tuple[str, Any, float]  # its name, seconds (or several figures), and peak gigabytes
RESULTS = Path("runs/benchmarks")


def step(work: Path) -> Iterator[Side]:
    folder, _ = apart("workloads.polyvore", work)
    yield "ours", *apart("paper_model.our_step", folder)
    yield "PyG, bf16", *apart("paper_model.pyg_step", folder, True)
    yield "PyG, bf16, reusing memory as we do", *apart("paper_model.pyg_step", folder, True, True)
    yield "PyG, fp32", *apart("paper_model.pyg_step", folder, False)


def questions(work: Path) -> Iterator[Side]:
    folder, _ = apart("workloads.polyvore", work)
    yield "ours", *apart("paper_model.batched_questions", folder)
    yield "a whole-graph pass each", *apart("paper_model.question_by_question", folder)


def ranker(work: Path) -> Iterator[Side]:
    folder, _ = apart("workloads.mango", work)
    yield f"ours, on {folder.name}", *apart("paper_model.ranker_training", folder, work)
    yield "500 PyG steps, bf16", *apart("paper_model.pyg_500_steps", folder, True)
    yield "the same, reusing memory as we do", *apart("paper_model.pyg_500_steps", folder, True, True)
    yield "500 PyG steps, fp32", *apart("paper_model.pyg_500_steps", folder, False)


def photos(work: Path) -> Iterator[Side]:
    yield "ours", *apart("photos.ours", work)
    yield "one at a time, fp32", *apart("photos.plain", work)


def amazon(work: Path) -> Iterator[Side]:
    apart("amazon_reader.write_files", work / "amazon")
    yield "ours", *apart("timing.seconds_of", "amazon_reader.ours", work / "amazon")
    yield "literal_eval loop", *apart("timing.seconds_of", "amazon_reader.plain", work / "amazon")


def _serving(folder: Path, run: Path) -> Iterator[Side]:
    apart("scale.train", folder, run, "trainer.max_steps=30")
    yield f"ours, on {folder.name}", *apart("serving.python", run)
    yield "ALS", *apart("serving.als", run, False)
    yield "ALS, within the category", *apart("serving.als", run, True)
    yield "ours, over HTTP", apart("serving.http", run)[0], float("nan")
    yield "ours, with a new item", *apart("serving.with_extras", run, False)
    yield "ours, with an own outfit", *apart("serving.with_extras", run, True)


def serving(work: Path) -> Iterator[Side]:
    return _serving(apart("workloads.mango", work)[0], work / "served")


def serving_10x(work: Path) -> Iterator[Side]:
    return _serving(apart("workloads.shop", work, 92_220, 65_620)[0], work / "served-10x")


def startup(work: Path) -> Iterator[Side]:
    for name, words in {
        "import compat_lit": ["-c", "import compat_lit"],
        "train --help": ["-m", "compat_lit.train", "--help"],
        "a config error": ["-m", "compat_lit.train", "model=missing"],
        "import torch": ["-c", "import torch"],
    }.items():
        yield name, apart("timing.command_seconds", *words)[0], float("nan")


def scale(work: Path) -> Iterator[Side]:
    """Not run by default: it takes over an hour, and needs 30 GB of disk."""
    for items in (100_000, 1_000_000):
        folder, _ = apart("workloads.shop", work, items, items * 5 // 8, items // 50_000)
        yield f"{items:,}: prepare", *apart("scale.prepare", folder)
        yield f"{items:,}: train and evaluate", *apart("scale.train", folder, run := work / f"run-{items}")
        yield f"{items:,}: complete", *apart("serving.python", run)
        yield f"{items:,}: with a new item", *apart("serving.with_extras", run, False)
        yield f"{items:,}: with an own outfit", *apart("serving.with_extras", run, True)
        sampled = "model=paper", "model.training.batch_size=1024"
        yield f"{items:,}: a sampled step of model=paper", *apart("scale.step_seconds", folder, 6, *sampled)


DEFAULT = [step, questions, ranker, photos, amazon, serving, serving_10x, startup]


def main(names: list[str]) -> None:
    known = {benchmark.__name__: benchmark for benchmark in (*DEFAULT, scale)}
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
