"""One function for each command. Its arguments are the keys of conf/style.yaml that it uses."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import PositiveInt

from compat_lit.outputs import claim_files
from compat_lit.style.metric.estimator import StyleMetric
from compat_lit.style.metric.validation import cross_validate, summary
from compat_lit.style.metric.votes import Votes
from compat_lit.style.plots import MAX_TILES, plot_nearest, plot_simulation
from compat_lit.style.run import (
    StyleRun,
    damaged,
    draw_pictures,
    item_files,
    new_folder,
    refuse_existing,
    write_run,
)
from compat_lit.style.search import Query, nearest, stored_picture
from compat_lit.style.study import pages, simulation
from compat_lit.style.study.assignments import AssignmentQueue
from compat_lit.style.study.controls import count_controls, set_controls
from compat_lit.style.study.crowd import export_batches, import_results
from compat_lit.style.study.plan import Plan, pair_name, parse_pairs
from compat_lit.style.study.rounds import Study
from compat_lit.web import server
from data_prep.catalog import Catalog
from data_prep.features.backbones import Backbone
from data_prep.readers import collection
from data_prep.runtime.cli import command_line
from data_prep.runtime.errors import InputError, some
from data_prep.runtime.settings import Settings, checked
from data_prep.tables import find_table, write_table

# How the files begin that each command writes into a folder of the user's.
VALIDATION_FILES = {"validation.csv": r"test,questions,learned,euclidean\n"}
SEARCH_FILES = {
    "nearest.csv": r"item_id,category,(name,)?distance\n",
    "nearest.png": r"(?s).*Software\0compat-lit",
}
EXPORT_FILES = {"batch.csv": "sheet,q1_anchor,q1_left,", "template.html": r"<style>\n  \.style-task "}
IMPORT_FILES = {"review.csv": r"AssignmentId,HITId,WorkerId,Input\.sheet,Approve,Reject\n"}
STATUS_FILES = {
    "rounds.csv": "pair,round,handed_in,accepted,",
    "raters.csv": r"rater,passes,failures,accepted,barred\n",
    "triplets.csv": r"pair,round,rater,anchor,near,far\n",
}
IMPORTANCES = r"feature,importance,pair\n"


def fit(
    dataset: Settings,
    backbone: Backbone,
    metric: Settings,
    out: Path,
    overwrite: bool,
    triplets: Path | None = None,
) -> None:
    estimator = _estimator(metric)
    with _new_run(dataset, backbone, out, overwrite) as run:
        votes = _votes(run.catalog, dataset, triplets)
        estimator.fit(run.catalog.features, votes.triplets, votes.counts).save(run.metric_file)
        importances = estimator.importances(run.feature_names)
        write_table(importances, run.folder / "importances.csv")
    _show(estimator.selection_.dropna(axis="columns"), "Settings, the chosen first")
    _show(importances[:8], "The features that matter most")
    _next("Search it with", "search", run=out, query=run.catalog.ids[0])


def validate(
    dataset: Settings,
    backbone: Backbone,
    metric: Settings,
    overwrite: bool,
    triplets: Path | None = None,
    out: Path | None = None,
) -> None:
    if out:
        claim_files(out, VALIDATION_FILES, overwrite)
    estimator, (catalog, _) = _estimator(metric), _collection(dataset, backbone)
    splits = cross_validate(estimator, catalog.features, _votes(catalog, dataset, triplets))
    if splits.empty:
        raise InputError("There are too few triplets with a majority to cross-validate. Collect more.")
    _show(summary(splits), "Agreement with the majority")
    if splits["test"].nunique() == 1:
        print("One of the two tests had no question to score. Collect more answers for it.")
    if out:
        write_table(splits, out / "validation.csv")


def search(
    run: Path,
    query: str,
    top: PositiveInt,
    accelerator: str,
    overwrite: bool,
    category: str | None = None,
    query_category: str | None = None,
    out: Path | None = None,
) -> None:
    if out:
        claim_files(out, SEARCH_FILES, overwrite)
    opened = StyleRun.open(run)
    asked = Query.of(opened, query, query_category, accelerator)
    found = nearest(opened, asked, category, top)
    _show(found.loc[:, (found != "").any()], f"Nearest in style to {asked.name}")
    if out:
        write_table(found, out / "nearest.csv")
        pictures = [asked.picture, *(stored_picture(opened, row) for row in found.index[: MAX_TILES - 1])]
        plot_nearest(asked.name, found, pictures, out / "nearest.png")
        print(f"Wrote nearest.csv and nearest.png in {out}")


def start(
    dataset: Settings, backbone: Backbone, metric: Settings, study: Settings, out: Path, overwrite: bool
) -> None:
    with _new_run(dataset, backbone, out, overwrite) as run:
        if len(unseen := run.catalog.ids.delete(list(item_files(run.catalog)))):
            raise InputError(f"Raters need a mesh or photo of {some(unseen)}. Put them in dataset.dir.")
        plan = _plan(study, metric, run.catalog)
        Study.create(run, plan)
    most = len(plan.pairs) * plan.rounds * plan.batches * plan.raters
    print(f"{some([pair_name(pair) for pair in plan.pairs])}: up to {most:,} accepted batches are needed.")
    _next("Set its control questions with", "controls", run=out)


def controls(run: Path, port: int, triplets: Path | None = None) -> None:
    study = Study(StyleRun.open(run))
    if triplets:
        rows, counts = collection.read_triplets(triplets, study.run.catalog.ids)
        votes = Votes.tally(rows, len(study.run.catalog), counts)
        set_controls(study, votes.majorities().tolist())
        print(
            f"{count_controls(study)} control questions are set; {(~votes.decided).sum()} ties were left out."
        )
        _next("Open it to raters with", "serve", run=run)
        return
    secret = secrets.token_urlsafe(16)
    _next("When you have enough, stop this with Ctrl+C and run", "serve", run=run)
    print(f"Open this address, and keep it from raters: http://127.0.0.1:{port or 'PORT'}/{secret}/")
    server.serve(pages.owner_app(_with_pictures(study), secret), "127.0.0.1", port)


def serve(run: Path, host: str, port: int) -> None:
    server.serve(pages.rater_app(AssignmentQueue(_with_pictures(Study(StyleRun.open(run))))), host, port)


def export(run: Path, url: str, out: Path, overwrite: bool) -> None:
    claim_files(out, EXPORT_FILES, overwrite)
    study = _with_pictures(Study(StyleRun.open(run)))
    if not (count := export_batches(AssignmentQueue(study), url, out)):
        print("The study is finished, so there is nothing to post.")
        return
    print(f"Wrote {count:,} batches to {out / 'batch.csv'}, and the task to {out / 'template.html'}.")
    print(f"Put the files of {run / 'pictures'} at {url}. Workers per batch: {study.plan.raters}.")
    _next("Then bring the results back with", "import", run=run, results="results.csv", out=out)


def import_(run: Path, results: Path, dataset: Settings, out: Path, overwrite: bool) -> None:
    claim_files(out, IMPORT_FILES, overwrite)
    study = Study(StyleRun.open(run))
    review, new = import_results(AssignmentQueue(study), results, dataset["columns"])
    write_table(review, out / "review.csv")
    print(
        f"{len(review):,} rows, {new:,} of them new; {(review['Approve'] == 'x').sum():,} approved. "
        f"Upload {out / 'review.csv'} to the platform."
    )
    status(run)


def status(run: Path, out: Path | None = None, overwrite: bool = False) -> None:
    study = Study(StyleRun.open(run))
    study.advance()
    if out:
        importances = {
            f"importances_{number}.csv": IMPORTANCES for number in range(len(study.best_metrics()))
        }
        claim_files(out, STATUS_FILES | importances, overwrite)
    rounds, raters, ids = study.rounds(), study.raters(), study.run.catalog.ids
    _show(rounds, "Rounds")
    print(
        f"{len(raters)} raters, {raters['barred'].sum()} barred; {count_controls(study)} control questions."
    )
    if out:
        answers = study.answers()
        answers["pair"] = [pair_name(study.plan.pairs[pair]) for pair in answers["pair"]]
        answers = answers.assign(**{role: ids[answers[role].astype(int)] for role in collection.ROLES})
        for name, table in (("rounds", rounds), ("raters", raters), ("triplets", answers)):
            write_table(table, out / f"{name}.csv")
        for number, (pair, path) in enumerate(study.best_metrics().items()):
            table = StyleMetric.load(path).importances(study.run.feature_names)
            write_table(table.assign(pair=pair_name(pair)), out / f"importances_{number}.csv")
        print(f"Wrote rounds, raters, triplets and importances as CSV in {out}")
    if study.finished:
        _next("The study is finished. Search it with", "search", run=run, query=ids[study.members(0)[0][0]])
    else:
        print(f"{rounds['wanted'].sum():,} more accepted batches close this round: use serve or export.")


def simulate(
    dataset: Settings,
    backbone: Backbone,
    metric: Settings,
    study: Settings,
    crowd: Settings,
    out: Path,
    overwrite: bool,
) -> None:
    if not crowd["label"]:
        raise InputError(
            "Add crowd.label=COLUMN: the column of items.csv that simulated raters take for style."
        )
    raters = simulation.Crowd(**checked(simulation.Crowd, crowd, "crowd."))
    with _new_run(dataset, backbone, out, overwrite) as run:
        rounds = simulation.simulate(run, _plan(study, metric, run.catalog), raters)
        write_table(rounds, run.folder / "simulation.csv")
        title = f"Simulated raters ({raters.careless:.0%} careless) who take {raters.label} for style"
        plot_simulation(rounds, title, run.folder / "simulation.png")
    for rule in simulation.STOPPING_RULES:
        kept = rounds[rounds[f"kept_by_{rule}"]].groupby("method", sort=False)
        means = kept[["round", "paid", "held_out", "euclidean"]].mean().round({"round": 1, "paid": 0})
        _show(means.reset_index(), f"Simulated raters: the round that study.stop={rule} keeps")
    print(f"Wrote simulation.csv, simulation.png and the first study in {out}")


def _collection(dataset: Settings, backbone: Backbone) -> tuple[Catalog, list[str]]:
    catalog, names = collection.read(backbone, **checked(collection.read, dataset, "dataset."))
    print(
        "\n  ".join([f"{catalog.name}: {len(catalog):,} items with {len(names):,} features", *catalog.notes])
    )
    return catalog, names


@contextmanager
def _new_run(dataset: Settings, backbone: Backbone, out: Path, overwrite: bool) -> Iterator[StyleRun]:
    refuse_existing(out, overwrite)
    catalog, names = _collection(dataset, backbone)
    with new_folder(out, overwrite) as draft:
        yield (run := write_run(draft, catalog, names))
        draw_pictures(run, dataset["up"])  # last, so that bad settings are refused before it


def _votes(catalog: Catalog, dataset: Settings, path: Path | None) -> Votes:
    if not (path := path or (dataset["dir"] and find_table(Path(dataset["dir"]), "triplets"))):
        raise InputError("Add triplets=FILE, a table with the columns anchor, near and far.")
    rows, counts = collection.read_triplets(path, catalog.ids, dataset["columns"])
    votes = Votes.tally(rows, len(catalog), counts)
    print(
        f"{path}: {len(rows):,} rows give {votes.counts.sum():,.0f} votes on {len(votes):,} questions; "
        f"{(~votes.decided).sum():,} are tied, and are learned from but not scored."
    )
    return votes


def _estimator(metric: Settings) -> StyleMetric:
    return StyleMetric(**checked(StyleMetric, metric, "metric."))


def _plan(study: Settings, metric: Settings, catalog: Catalog) -> Plan:
    pairs = parse_pairs(study["pairs"], catalog.items["category"])
    return Plan(
        **checked(Plan, study | {"pairs": pairs, "metric": _estimator(metric).get_params()}, "study.")
    )


def _with_pictures(study: Study) -> Study:
    if lost := [
        path.name for path in map(study.run.picture, range(len(study.run.catalog))) if not path.is_file()
    ]:
        raise damaged(study.run.folder, f"pictures lacks {some(lost)}")
    return study


def _show(table: pd.DataFrame, heading: str) -> None:
    print(f"\n{heading}\n{table.to_string(index=False, float_format='{:.4g}'.format, na_rep='')}")


def _next(words: str, command: str, **settings: Any) -> None:
    print(f"{words}\n  {command_line('compat_lit.style', command, **settings)}")
