"""The plots of a report."""

import base64
import io
from textwrap import fill

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compat_lit.reporting.tables import measure_names

COLOURS = ["#9c3d2e", "#1f5f7a", "#c98a1b", "#4c7a3d", "#6b4c8a", "#6f6a62", "#c2587f", "#2a9d8f"]


def panels(count: int) -> tuple[Figure, list[Axes]]:
    across = min(count, 4)
    down = -(-count // across)
    canvas = Figure(figsize=(4.2 * across + 2.5, 3.1 * down), layout="constrained")
    axes = [canvas.add_subplot(down, across, place + 1) for place in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(axis="y", alpha=0.25)
    return canvas, axes


def learning_curves(history: list[dict[str, float]]) -> Figure:
    checks = pd.DataFrame(history, columns=["step", "loss", "valid"])
    canvas, axes = panels(2)
    for panel, column, title in zip(
        axes, ("loss", "valid"), ("Training loss", "Validation score"), strict=True
    ):
        panel.plot(checks["step"], checks[column], color=COLOURS[0], marker="o", markersize=3)
        panel.set(title=title, xlabel="step")
    return canvas


def against_k(rows: pd.DataFrame, line: str = "model") -> Figure | None:
    """Each measure against k, one line per value of the column `line`, with a band across seeds."""
    curve = rows[rows["detail"].str.startswith("k curve")]
    rows = curve if len(curve) else rows[rows["detail"] == ""]
    rows = rows[(rows["slice"] == "all") & (rows["task"] != "retrieval")]
    ks = sorted(rows["k"].unique(), key=lambda k: float(k.replace("all", "inf")))
    if len(ks) < 2:
        return None
    measures = rows.groupby(measure_names(rows), sort=False)
    canvas, axes = panels(len(measures))
    names = list(rows[line].unique())
    for panel, (title, part) in zip(axes, measures, strict=True):
        scale = 100 if "%" in str(title) else 1
        for place, name in enumerate(names):
            points = part[part[line] == name].groupby("k")["value"].agg(["mean", "std"]).reindex(ks) * scale
            mean, band, colour = points["mean"], points["std"].fillna(0), COLOURS[place % len(COLOURS)]
            panel.plot(
                ks, mean, color=colour, marker="o", markersize=3, label=fill(name, 28).replace("$", r"\$")
            )
            panel.fill_between(ks, mean - band, mean + band, color=colour, alpha=0.15, linewidth=0)
        panel.set(title=title, xlabel="k (edges of context)")
    canvas.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return canvas


def png(canvas: Figure) -> bytes:
    buffer = io.BytesIO()
    canvas.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
