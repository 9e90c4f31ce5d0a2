"""The plots of a report."""

import base64
import io
from textwrap import fill
from typing import Any, cast

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compat_lit.evaluation.measurements import CURVE
from compat_lit.reporting.tables import context_size, measure_names

COLOURS = ["#9c3d2e", "#1f5f7a", "#c98a1b", "#4c7a3d", "#6b4c8a", "#c2587f", "#2a9d8f", "#6f6a62"]
CHANCE_STYLE: dict[str, Any] = {"color": "#8a847b", "linestyle": ":", "marker": ""}


def panel(title: str, xlabel: str, lines: int = 0) -> Axes:
    """One plot to a figure, narrow enough to be read on a phone, with room for a legend of so many lines."""
    axes = Figure(figsize=(4, 3 + 0.11 * lines), layout="constrained").add_subplot(title=title, xlabel=xlabel)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    return axes


def training_curves(history: list[dict[str, float]]) -> list[Figure]:
    checks, plots = pd.DataFrame(history, columns=["step", "loss", "valid"]), []
    for column, title in (("loss", "Training loss"), ("valid", "Validation score")):
        axes = panel(title, "step")
        axes.plot(checks["step"], checks[column], color=COLOURS[0], marker="o", markersize=3)
        plots.append(cast(Figure, axes.figure))
    return plots


def against_k(rows: pd.DataFrame, line: str = "model") -> list[Figure]:
    """Each measure against k, one line per value of the column `line`, with a band across seeds."""
    rows = rows[rows["detail"].isin(["", CURVE]) & (rows["slice"] == "all") & (rows["task"] != "retrieval")]
    plots = []
    for title, part in rows.groupby(measure_names(rows), sort=False):
        if part["k"].nunique() > 1:
            points = (
                part.groupby([line, "k"], sort=False)["value"].agg(value="mean", band="std").reset_index()
            )
            points = points.assign(
                low=points["value"] - points["band"], high=points["value"] + points["band"]
            )
            points = points.sort_values("k", key=lambda ks: ks.map(context_size), kind="stable")
            plots.append(_lines(points, line, "k", str(title), "k: known pairs of items given as context"))
    return plots


def against_looks(rows: pd.DataFrame) -> list[Figure]:
    """The model's 95% interval is the band."""
    plots = []
    for title, part in rows.groupby(measure_names(rows), sort=False):
        is_model = part["model"] == part["model"].iloc[0]
        part = part.assign(looks=part["looks"].map("{:,}".format), low=part["low"].where(is_model))
        plots.append(_lines(part, "model", "looks", str(title), "known looks"))
    return plots


def _lines(points: pd.DataFrame, line: str, x: str, title: str, xlabel: str) -> Figure:
    """The first line is the model's, and stands out."""
    axes, scale = panel(title, xlabel, points[line].nunique()), 100 if "%" in title else 1
    axes.xaxis.update_units(points[x].unique())
    for place, (name, own) in enumerate(points.groupby(line, sort=False)):
        style: dict[str, Any] = {"color": COLOURS[place % len(COLOURS)], "marker": "o"}
        style = CHANCE_STYLE if str(name).startswith("chance") else style
        label = fill(str(name), 22).replace("$", r"\$")
        axes.plot(
            own[x], scale * own["value"], label=label, markersize=3, linewidth=1.2 if place else 2.5, **style
        )
        axes.fill_between(
            own[x], scale * own["low"], scale * own["high"], color=style["color"], alpha=0.15, linewidth=0
        )
    canvas = cast(Figure, axes.figure)
    canvas.legend(loc="outside lower center", ncols=2, frameon=False)
    return canvas


def png(canvas: Figure) -> bytes:
    buffer = io.BytesIO()
    canvas.savefig(buffer, format="png", dpi=160)
    return buffer.getvalue()


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
