"""python -m compat_lit.evaluate run=RUN [dataset=amazon_women] [protocol=paper] [k=[0,3,15]] [out=DIR]"""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from compat_lit.evaluation.options import Cutoffs, Ks, Protocols, Split
from compat_lit.jobs import beside, chosen, job_folder
from data_prep.runtime.cli import run_command
from data_prep.runtime.errors import InputError
from data_prep.runtime.files import slug
from data_prep.runtime.memory import make_room_for
from data_prep.runtime.settings import Settings
from data_prep.runtime.sweep_log import overrides

MOST_FOLDS = 20


def main(
    run: Path,
    out: Path | None,
    overwrite: bool,
    protocol: Protocols,
    k: Ks,
    cutoffs: Cutoffs,
    split: Split,
    folds: Annotated[int, Field(ge=2, le=MOST_FOLDS)] | None,
    baseline: Path | None,
    accelerator: str,
    dataset: Settings | None = None,
    logger: Settings | None = None,
) -> None:
    from compat_lit.evaluation.evaluation import Evaluation
    from compat_lit.outputs import RESULTS, claim_files
    from compat_lit.reporting.results import Results
    from compat_lit.run import Run
    from compat_lit.run_folder import EVALUATIONS, MANIFEST
    from compat_lit.training.resampling import cross_validate
    from compat_lit.training.tracking import log_results, tracked
    from data_prep.prepare import prepare

    if folds and dataset:
        raise InputError("folds= trains on the run's own data again, so it takes no dataset=. Leave one out.")
    out, sweep = job_folder(out, run.name, chosen("dataset"))
    if out and (out / MANIFEST).exists():
        raise InputError(f"{out} is a run folder, with results of its own. Choose another with out=...")
    trained = Run.load(run, accelerator)
    catalog = trained.catalog
    if dataset:
        catalog = prepare(
            beside(dataset, trained.settings["dataset"], overrides()), None, accelerator, like=catalog
        )
    make_room_for(len(catalog))
    evaluation = Evaluation(protocol, k, split, cutoffs, baseline)
    out = out or run / EVALUATIONS / slug(
        f"{catalog.name}-{evaluation}" + (f"-{folds}-fold" if folds else "")
    )
    claim_files(out, RESULTS, overwrite)
    out.mkdir(parents=True, exist_ok=True)
    with tracked(logger, trained.settings, catalog.name, evaluation, out, sweep) as tracking:
        result = cross_validate(trained, evaluation, folds) if folds else evaluation.run(trained, catalog)
        results = Results.of(trained, [result])
        results.write(out)
        log_results(tracking, results.headline, results.sections)
    results.show(out, run)


if __name__ == "__main__":
    run_command("evaluate", main, paths=["baseline"])
