"""A run's results, for the terminal and for its files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill

import pandas as pd
import yaml

from compat_lit.evaluation.evaluation import EvaluationResult
from compat_lit.evaluation.measurements import CURVE
from compat_lit.reporting import figures, glossary, tables
from compat_lit.reporting.report import PROTOCOL_NOTES, Section, write_report
from compat_lit.reporting.samples import sample_questions
from compat_lit.reporting.verdict import shortcut_warning, verdict
from compat_lit.run import Run
from data_prep.catalog import Catalog
from data_prep.runtime.cli import command_line
from data_prep.tables import write_table

TERMINAL_WIDTH = 110
FOLDS = 5
BASELINE_NOTE = "A baseline is a simple method that the model should beat. Higher is better throughout."
TOO_FEW_NOTE = f"A figure with ? rests on fewer than {tables.FEWEST_OUTFITS} outfits, and may be far off."


@dataclass(frozen=True)
class Results:
    title: str
    verdict: str
    basis: str
    is_telling: bool  # whether there was enough data, or else more cannot be had by cross-validation
    rows: pd.DataFrame
    sections: list[Section]

    @classmethod
    def of(cls, run: Run, evaluated: Sequence[EvaluationResult]) -> "Results":
        """The first of the `evaluated` names the report, and gives its verdict and its sample questions."""
        catalog, own = evaluated[0].catalog, evaluated[0].results
        rows = pd.concat([result.results for result in evaluated], ignore_index=True)
        text, enough = verdict(
            own[own["protocol"] == own["protocol"].min()], catalog.group_word
        )  # heldout, if any
        if catalog.holdout:
            text = f"On a new range ({catalog.holdout}): {text}"
        can_do_more = catalog is run.catalog and not catalog.holdout and "fold" not in own["split"].iloc[0]

        sections = [
            part
            for title, part_rows in tables.by_data_and_protocol(rows)
            for part in _sections(title, part_rows)
        ]
        if samples := sample_questions(evaluated[0]):
            note = "The choices are in the model's order, each with its score. The right one is framed."
            sections.append(Section("Sample questions", note, samples=samples))
        sections.append(_training(run, catalog))
        return cls(_title(run, catalog), text, run.basis, enough or not can_do_more, rows, sections)

    @classmethod
    def untested(cls, run: Run) -> "Results":
        catalog, rows = run.catalog, pd.DataFrame(columns=tables.DETAIL_COLUMNS)
        text = f"There are too few {catalog.group_word} to hold any out, so nothing was measured."
        return cls(_title(run, catalog), text, run.basis, True, rows, [_training(run, catalog)])

    @property
    def headline(self) -> pd.DataFrame:
        return self.rows.loc[self.rows["detail"] == "", tables.RESULT_COLUMNS]

    def write(self, folder: Path) -> None:
        write_table(self.rows[tables.DETAIL_COLUMNS], folder / "details.csv")
        write_table(self.headline, folder / "results.csv")
        advice = "" if self.is_telling else f" To test on every outfit, evaluate the run with folds={FOLDS}."
        write_report(
            folder / "report.html", self.title, f"{self.verdict}{advice} {self.basis}", self.sections
        )

    def show(self, folder: Path, run: Path) -> None:
        for section in self.sections:
            for _, table in section.tables:
                print(f"\n{section.title}\n{table.to_string()}")
                print(
                    *(fill(text, TERMINAL_WIDTH) for text in (section.text, section.warning) if text),
                    sep="\n",
                )
        print(f"\n{fill(self.verdict, TERMINAL_WIDTH)}")
        if not self.is_telling:
            print(f"To test on every outfit: {command_line('compat_lit.evaluate', run=run, folds=FOLDS)}")
        print(fill(self.basis, TERMINAL_WIDTH))
        print(f"\nResults: {folder / 'results.csv'}\nReport:  {folder / 'report.html'}")


def _title(run: Run, catalog: Catalog) -> str:
    return f"{run.settings['model']['name']} on {catalog.name}"


def _training(run: Run, catalog: Catalog) -> Section:
    settings = yaml.safe_dump(run.settings, sort_keys=False, allow_unicode=True)
    note = "As the model learns, its loss should fall and its validation score rise." if run.history else ""
    plots = figures.training_curves(run.history)
    return Section("Training", f"{catalog.summary()}\n{note}", plots=plots, code=settings)


def explained(title: str, table: pd.DataFrame, note: str, warning: str = "") -> Section:
    """A table, with the meaning of its words."""
    text = table.to_string()
    notes = [note, BASELINE_NOTE, *([TOO_FEW_NOTE] if tables.TOO_FEW_MARK in text else [])]
    terms = glossary.terms_in(f"{title} {text}", glossary.MEASURES | glossary.BASELINES)
    return Section(title, " ".join(notes), [("", table)], terms=terms, warning=warning)


def _sections(title: str, rows: pd.DataFrame) -> Iterator[Section]:
    main = explained(
        title, tables.short_table(rows), PROTOCOL_NOTES[rows["protocol"].iloc[0]], shortcut_warning(rows)
    )
    yield main
    folded = [*tables.full_tables(rows), *tables.category_tables(rows)]
    words = " ".join(f"{name} {' '.join(table.columns)}" for name, table in folded)
    terms = {
        term: text
        for term, text in glossary.terms_in(words, glossary.MEASURES).items()
        if term not in main.terms
    }
    note = "The true figure lies within the brackets, with 95% confidence."
    yield Section("In detail", note, folded=folded, terms=terms)
    if plots := figures.against_k(rows):
        note = "How much it helps to know what each item was seen with."
        if (rows["detail"] == CURVE).any():
            note += (
                " The last point is the figure in the table; the others are from a sample of its questions."
            )
        yield Section(f"Against k: {title}", note, plots=plots)
