"""Results as tables for people."""

from collections.abc import Iterator

import pandas as pd

from compat_lit.evaluation.measurements import CATEGORY, LEFT_OUT
from compat_lit.outputs import RESULT_HEADER

RESULT_COLUMNS = [*RESULT_HEADER.split(","), "split"]
DETAIL_COLUMNS = [
    *RESULT_COLUMNS,
    "low",
    "high",
    "detail",
    "origin",
    "questions",
    "outfits",
    "lead_low",
    "lead_high",
]
MEASURES = {"accuracy": "Accuracy %", "auc": "AUC", "mrr": "MRR", "coverage": "Coverage %"}
COUNTS = ("questions", LEFT_OUT)  # the last lines of a table
MODEL_MARK = " (this model)"
FEWEST_OUTFITS = 30  # a figure from fewer is marked, since even its interval cannot be trusted
TOO_FEW_MARK = "?"


def measure_name(task: str, metric: str) -> str:
    name, _, cutoff = metric.partition("@")
    if cutoff:
        return f"Recall@{cutoff} %" if name == "recall" else f"NDCG@{cutoff}"
    return "FITB %" if task == "fitb" else MEASURES[metric]


def measure_names(rows: pd.DataFrame) -> pd.Series:
    """A heading for each row's figure, such as "FITB %, resampled"."""
    variants = ", " + rows["variant"].replace("single_anchor", "from one item").str.replace("_", " ")
    return rows["task"].combine(rows["metric"], measure_name) + variants.replace(", original", "")


def figure(value: float, metric: str) -> str:
    return f"{value:.3f}" if metric.startswith(("auc", "mrr", "ndcg")) else f"{100 * value:.1f}"


def context_size(k: str) -> float:
    return float(k.replace("all", "inf"))


def spread(rows: pd.DataFrame, cells: pd.Series, index: list[str], columns: pd.Series) -> pd.DataFrame:
    """A pivot table of text that keeps the order of `rows`, with the number of questions as its last line."""
    keys = rows[index].astype(str).agg(" ".join, axis="columns")
    table = pd.DataFrame({"key": keys, "column": columns, "cell": cells}).pivot(
        index="key", columns="column", values="cell"
    )
    table = table.loc[keys.unique(), columns.unique()].fillna("")
    table.loc["questions"] = rows["n"].groupby(columns).max().map("{:,.0f}".format)
    return table.rename_axis(index=None, columns=None)


def by_context(rows: pd.DataFrame, who: str = "model") -> tuple[pd.DataFrame, list[str]]:
    """The rows with each model's values of k together, and the columns that tell them apart."""
    rows = rows.iloc[pd.factorize(rows[who])[0].argsort(kind="stable")]
    index = [who, "context"] if rows["k"].nunique() > 1 else [who]
    return rows.assign(context="k=" + rows["k"]), index


def by_data_and_protocol(results: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The results of each data set and protocol, under a title."""
    for (dataset, origin, split, protocol), rows in results.groupby(
        ["dataset", "origin", "split", "protocol"], sort=False
    ):
        marked = dataset if origin == "real" else f"{dataset} ({origin} data)"
        yield f"{marked}, {split} split, protocol={protocol}", rows


def short_table(rows: pd.DataFrame) -> pd.DataFrame:
    """The headline figures: recall at the first cut-off only, and the cold slice beside the whole."""
    recall = rows.loc[rows["metric"].str.startswith("recall"), "metric"][:1]
    rows = rows[rows["metric"].isin(["accuracy", "auc", *recall])]
    rows = rows[(rows["slice"] == "all") | ((rows["slice"] == "cold") & (rows["variant"] == "original"))]
    columns = measure_names(rows).str.replace(r".*, (from one item)", r"\1", regex=True)
    return marked_table(rows, columns.where(rows["slice"] == "all", columns.str.split().str[0] + " cold"))


def full_tables(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """One table per measure, by slice and with intervals."""
    for name, part in rows.groupby(measure_names(rows), sort=False):
        if (part["detail"] == "").any():
            yield str(name), marked_table(part, part["slice"].str.replace("_", " "), with_intervals=True)


def category_tables(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    rows = rows[rows["detail"].str.startswith(CATEGORY)].sort_values("n", ascending=False, kind="stable")
    for name, part in rows.groupby(measure_names(rows), sort=False) if len(rows) else ():
        yield (
            f"{name}, by category",
            spread(part, _cells(part), ["model"], part["detail"].str.removeprefix(CATEGORY)).T,
        )


def marked_table(rows: pd.DataFrame, columns: pd.Series, with_intervals: bool = False) -> pd.DataFrame:
    """The model's row is marked as such, and so are the figures from too few outfits."""
    left_out = rows[rows["detail"] == LEFT_OUT]
    rows, index = by_context(rows[rows["detail"] == ""])
    cells = _cells(rows)
    if with_intervals:
        low, high = (rows[end].combine(rows["metric"], figure) for end in ("low", "high"))
        cells += (" (" + low + "–" + high + ")").where(rows["low"].notna(), "")
    marked = rows["model"].mask(rows["model"] == rows["model"].iloc[0], rows["model"] + MODEL_MARK)
    table = spread(rows.assign(model=marked), cells, index, columns[rows.index])
    counts = (left_out["value"] * left_out["n"]).round().groupby(columns[left_out.index], sort=False).sum()
    for column, count in counts[counts > 0].items():
        table.loc[LEFT_OUT, column] = f"{count:,.0f}"
    return table.fillna("")


def _cells(rows: pd.DataFrame) -> pd.Series:
    is_shaky = (
        (rows["outfits"] < FEWEST_OUTFITS) & (rows["metric"] != "coverage") & (rows["model"] != "chance")
    )
    return rows["value"].combine(rows["metric"], figure) + is_shaky.map({True: TOO_FEW_MARK, False: ""})
