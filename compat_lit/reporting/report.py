"""A self-contained HTML report, made of sections with tables, plots and sample questions."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from compat_lit.reporting.figures import data_url, png
from compat_lit.reporting.tables import COUNTS, MODEL_MARK
from data_prep.runtime.files import atomic

PROTOCOL_NOTES = {
    "heldout": "No model or baseline has seen the outfits that it is tested on.",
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
    plots: list[Figure] = field(default_factory=list)
    folded: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    looks: list[tuple[str, list[Tile]]] = field(default_factory=list)  # each with its heading
    terms: dict[str, str] = field(default_factory=dict)
    code: str = ""
    warning: str = ""


def write_report(path: Path, title: str, lead: str, sections: list[Section]) -> None:
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    templates.filters |= {
        "plot": lambda plot: data_url(png(plot), "png"),
        "photo": lambda p: data_url(p, "jpeg"),
    }
    templates.globals |= {"counts": COUNTS, "model_mark": MODEL_MARK}
    with atomic(path) as draft:
        page = templates.get_template("report.html.jinja").render(title=title, lead=lead, sections=sections)
        draft.write_text(page, encoding="utf-8")
