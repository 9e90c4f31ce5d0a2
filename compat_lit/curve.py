"""python -m compat_lit.curve run=RUN [looks=[30,100,300]]"""

from pathlib import Path

from compat_lit.evaluation.options import Cutoffs, Split
from data_prep.runtime.cli import run_command


def main(
    run: Path,
    looks: list[int],
    cutoffs: Cutoffs,
    split: Split,
    out: Path | None,
    overwrite: bool,
    accelerator: str,
) -> None:
    from compat_lit.evaluation.evaluation import Evaluation
    from compat_lit.outputs import CURVE, claim_files
    from compat_lit.reporting.curve import publish_curve
    from compat_lit.run import Run
    from compat_lit.run_folder import EVALUATIONS
    from compat_lit.training.resampling import learning_curve

    out = out or run / EVALUATIONS / f"curve-{split}"
    claim_files(out, CURVE, overwrite)
    evaluation = Evaluation(split=split, cutoffs=cutoffs)
    publish_curve(learning_curve(Run.load(run, accelerator), evaluation, looks), out)


if __name__ == "__main__":
    run_command("curve", main, lists=["looks"])
