"""Gather the runs of a sweep into the paper's tables and figures."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from scipy import stats

from compat_lit.outputs import RESULTS, is_ours
from compat_lit.reporting import figures, tables
from compat_lit.reporting.published import TABLES_DIFFER, published
from compat_lit.reporting.report import PROTOCOL_NOTES, Section
from compat_lit.run_folder import EVALUATIONS
from data_prep.runtime.errors import InputError, unknown
from data_prep.runtime.sweep_log import is_unfinished
from data_prep.tables import read_table, unescape_formulas

CELL = ["trained_on", "dataset", "origin", "split", "protocol", "task", "variant", "slice", "metric", "k"]
# One measurement. Another split or other data gives other questions, and is a repeat like another seed.
REPEAT = ["seed", "questions"]


def read_results(folders: Sequence[Path]) -> pd.DataFrame:
    """The results of every finished job below the folders. A `contender` is a run's label or a baseline."""
    parts: list[pd.DataFrame] = []
    for path in sorted({path.resolve() for folder in folders for path in folder.rglob("details.csv")}):
        run = path.parents[2] if path.parent.parent.name == EVALUATIONS else path.parent
        if is_unfinished(run) or not is_ours(path, RESULTS["details.csv"]):
            continue
        rows = read_table(path, [*CELL, "label", "model", "seed", "value", "n"]).apply(unescape_formulas)
        own = rows["model"] == rows["model"].iloc[0]
        rows["trained_on"] = rows["trained_on"].where(own, rows["dataset"])  # a baseline is not transferred
        contender = rows["label"].where(own, rows["model"])
        parts.append(
            rows.assign(contender=contender, own=own, job=str(run), questions=rows.get("questions", ""))
        )
    if not parts:
        raise InputError(
            f"{', '.join(map(str, folders))} holds no results. Name the `out` folder of a sweep."
        )
    results = pd.concat(parts).astype({"value": float, "n": int})
    results = results[
        (results["detail"] == "") & (results["slice"] == "all") & (results["metric"] != "coverage")
    ]
    results = results.drop_duplicates([*CELL, "job", "model"])  # evaluating a run again is no repeat
    return results.sort_values("own", ascending=False, kind="stable", ignore_index=True)


def distinct(results: pd.DataFrame) -> pd.DataFrame:
    """Each figure once. A baseline that the labels met on different data is named after each label."""
    own, baselines = results[results["own"]], results[~results["own"]]
    cell = [*CELL, "model"]
    met = baselines.assign(met=baselines["questions"] + baselines["value"].astype(str))
    met = met.groupby([*cell, "label"])["met"].transform(lambda figures: " ".join(sorted(set(figures))))
    differs = met.groupby([baselines[name] for name in cell]).transform("nunique") > 1
    differs = differs.groupby([baselines["dataset"], baselines["model"]]).transform("any")
    beside = baselines["model"] + ", beside " + baselines["label"]
    baselines = baselines.assign(contender=baselines["contender"].mask(differs, beside))
    return pd.concat([own, baselines]).drop_duplicates([*CELL, "contender", *REPEAT, "value"])


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Mean and deviation over repeats, and the published figures for the real data sets that were run."""
    groups = results.groupby([*CELL, "contender"], sort=False)
    summary = groups.agg(
        value=("value", "mean"), deviation=("value", "std"), seeds=("seed", "size"), n=("n", "max")
    )
    run = results[CELL[:5]].drop_duplicates()
    return pd.concat(
        [summary.reset_index(), published().merge(run).drop(columns=["detail"])], ignore_index=True
    )


def paired(results: pd.DataFrame, first: str, second: str) -> pd.DataFrame:
    """`first` minus `second` on the same seed and questions, with a 95% t interval."""
    first, second = (_contender(results, name) for name in (first, second))
    a, b = (results[results["contender"] == name] for name in (first, second))
    # A baseline may read the features too, so it is taken from the very job that it is compared with.
    shared = [*CELL, *REPEAT] if a["own"].all() and b["own"].all() else [*CELL, *REPEAT, "job"]
    pairs = a.merge(b[[*shared, "value"]], on=shared, suffixes=("", "_second"))
    if pairs.empty:
        raise InputError(f"{first} and {second} share no data, split, seed and k. Run both with the same.")
    pairs = pairs.assign(gap=pairs["value"] - pairs["value_second"])
    repeats = pairs.groupby([*CELL, *REPEAT], sort=False).agg(gap=("gap", "mean"), n=("n", "max"))
    table = repeats.groupby(CELL, sort=False).agg(
        value=("gap", "mean"), error=("gap", "sem"), seeds=("gap", "size"), n=("n", "max")
    )
    table = table.reset_index()
    margin = table.pop("error") * stats.t.ppf(0.975, table["seeds"] - 1)
    return table.assign(
        low=table["value"] - margin, high=table["value"] + margin, contender=f"{first} − {second}"
    )


def _contender(results: pd.DataFrame, name: str) -> str:
    """A label as it is, or the one label of the model with this name."""
    known = results["contender"].unique()
    of_model = results.loc[results["model"] == name, "contender"].unique()
    if name not in known and len(of_model) != 1:
        raise unknown("label", name, of_model if len(of_model) else known)
    return name if name in known else of_model[0]


def sections(results: pd.DataFrame, summary: pd.DataFrame, gaps: pd.DataFrame | None) -> Iterator[Section]:
    summary = summary.assign(
        cell=_figures(summary, "value")
        + (" ± " + _figures(summary, "deviation")).where(summary["deviation"].notna(), "")
    )
    if gaps is not None:
        interval = " (" + _figures(gaps, "low") + " to " + _figures(gaps, "high") + ")"
        gaps = gaps.assign(cell=_figures(gaps, "value") + interval.where(gaps["low"].notna(), " (one seed)"))
        summary = pd.concat([summary, gaps], ignore_index=True)
    for (protocol, origin, split, links), rows in summary.groupby(
        ["protocol", "origin", "split", _is_links(summary)], sort=False
    ):
        title = f"{'Links' if links else 'Outfits'}, protocol={protocol}, {split} split" + (
            "" if origin == "real" else f" ({origin} data)"
        )
        moved = rows["trained_on"] != rows["dataset"]
        one_source = rows[moved].groupby("dataset")["trained_on"].nunique().le(1).all()
        source = " transferred" if one_source else " from " + rows["trained_on"]
        rows = rows.assign(contender=rows["contender"].mask(moved, rows["contender"] + source))
        # Links have few measures and many data sets; outfits the other way round.
        by, across = rows["dataset"], tables.measure_names(rows)
        if links:
            by, across = across, by
        found = []
        for name, part in rows.groupby(by, sort=False):
            part, index = tables.by_context(part, "contender")
            found.append((str(name), tables.spread(part, part["cell"], index, across[part.index])))
        note = PROTOCOL_NOTES[str(protocol)]
        if rows["contender"].str.contains("Table 4b").any():
            note += f" {TABLES_DIFFER}"
        yield Section(title, note, found)
    for title, rows in tables.by_data_and_protocol(results[results["trained_on"] == results["dataset"]]):
        if plots := figures.against_k(rows, "contender"):
            yield Section(f"Against k: {title}", plots=plots)


def _is_links(rows: pd.DataFrame) -> pd.Series:
    return rows["dataset"].isin(rows.loc[rows["task"] == "link", "dataset"])


def _figures(rows: pd.DataFrame, column: str) -> pd.Series:
    return rows[column].combine(rows["metric"], tables.figure)
