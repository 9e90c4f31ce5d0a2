"""Results as tables for people."""

from collections.abc import Iterator

import pandas as pd

from compat_lit.outputs import RESULT_HEADER

RESULT_COLUMNS = RESULT_HEADER.split(",")
DETAIL_COLUMNS = [*RESULT_COLUMNS, "low", "high", "detail", "origin", "split", "questions"]
MEASURES = {
    ("fitb", "accuracy"): "FITB %",
    ("compat", "auc"): "AUC",
    ("link", "accuracy"): "Accuracy %",
    ("link", "auc"): "AUC",
    ("retrieval", "recall@10"): "Recall@10 %",
    ("retrieval", "mrr"): "MRR",
    ("retrieval", "coverage"): "Coverage %",
}


def measure_names(rows: pd.DataFrame) -> pd.Series:
    """A heading for each row's figure, such as "FITB %, resampled"."""

    def heading(row: pd.Series) -> str:
        variant = "" if row["variant"] == "original" else f", {row['variant'].replace('_', ' ')}"
        return MEASURES[row["task"], row["metric"]] + variant

    return rows.apply(heading, axis="columns")


def figure(value: float, metric: str) -> str:
    return f"{value:.3f}" if metric in ("auc", "mrr") else f"{100 * value:.1f}"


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
    rows = rows[(rows["detail"] == "") & ~rows["metric"].isin(["mrr", "coverage"])]
    rows, index = by_context(
        rows[(rows["slice"] == "all") | ((rows["slice"] == "cold") & (rows["variant"] == "original"))]
    )
    columns = measure_names(rows).str.replace("Recall@10 %, single anchor", "from one item")
    columns = columns.where(rows["slice"] == "all", columns.str.split().str[0] + " cold")
    return spread(rows, rows["value"].combine(rows["metric"], figure), index, columns)


def full_tables(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """One table per measure, by slice and with intervals, and then retrieval by category."""
    main, index = by_context(rows[rows["detail"] == ""])
    for name, part in main.groupby(measure_names(main), sort=False):
        value, low, high = (
            part[column].combine(part["metric"], figure) for column in ("value", "low", "high")
        )
        yield (
            str(name),
            spread(
                part,
                value + (" (" + low + "–" + high + ")").where(part["low"].notna(), ""),
                index,
                part["slice"],
            ),
        )


def category_tables(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    rows = rows[rows["detail"].str.startswith("category: ")].sort_values("n", ascending=False, kind="stable")
    for name, part in rows.groupby(measure_names(rows), sort=False) if len(rows) else ():
        cells = part["value"].combine(part["metric"], figure)
        yield (
            f"{name}, by category",
            spread(part, cells, ["model"], part["detail"].str.removeprefix("category: ")).T,
        )
