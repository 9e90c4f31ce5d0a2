"""A self-contained HTML report, made of sections with tables, plots and sample questions."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from compat_lit.reporting.figures import data_url, png
from data_prep.runtime.files import atomic

PROTOCOL_NOTES = {
    "heldout": "Context comes from the training split only.",
    "paper": "This protocol gives the answer away: compare every figure with blind, which sees no photo.",
}


@dataclass
class Tile:
    item_id: str
    photo: bytes | None
    score: float | None = None
    right: bool = False


@dataclass
class Sample:
    outfit: list[Tile]
    choices: list[Tile]  # best first


@dataclass
class Section:
    title: str
    text: str = ""
    tables: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    plot: Figure | None = None
    folded: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    code: str = ""


def write_report(path: Path, title: str, lead: str, sections: list[Section]) -> None:
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    templates.filters |= {
        "plot": lambda plot: data_url(png(plot), "png"),
        "photo": lambda p: data_url(p, "jpeg"),
    }
    with atomic(path) as draft:
        page = templates.get_template("report.html.jinja").render(title=title, lead=lead, sections=sections)
        draft.write_text(page, encoding="utf-8")
