"""A run's results, for the terminal and for its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml

from compat_lit.evaluation.evaluation import EvaluationResult
from compat_lit.reporting import figures, tables
from compat_lit.reporting.report import PROTOCOL_NOTES, Section, write_report
from compat_lit.reporting.samples import sample_questions
from compat_lit.run import Run
from data_prep.runtime.errors import InputError
from data_prep.tables import write_table

GLOSSARY = (
    "Brackets hold 95% intervals, bootstrapped by outfit. Cold: the answer is in no training outfit. "
    "Novel: it shares none with any item of the question."
)


@dataclass(frozen=True)
class Results:
    title: str
    lead: str
    rows: pd.DataFrame
    sections: list[Section]

    @classmethod
    def of(cls, run: Run, evaluated: Sequence[EvaluationResult]) -> "Results":
        """The first of the `evaluated` names the report, and gives its sample questions."""
        catalog, samples = evaluated[0].catalog, sample_questions(evaluated[0])
        results = pd.concat([result.results for result in evaluated], ignore_index=True)
        if results.empty:
            raise InputError(
                f"No question could be made from {catalog.name}: its categories are too small. Add items."
            )
        sections = [_section(title, rows) for title, rows in tables.by_data_and_protocol(results)]
        if samples:
            text = (
                "The choices follow the model's scores, with all training context. The right one is framed."
            )
            sections.append(Section("Sample questions", text, samples=samples))
        sections.append(Section("Training", plot=figures.learning_curves(run.history)))
        settings = yaml.safe_dump(run.settings, sort_keys=False, allow_unicode=True)
        sections.append(Section("Settings", code=settings))
        return cls(f"{run.settings['model']['name']} on {catalog.name}", catalog.summary(), results, sections)

    @property
    def headline(self) -> pd.DataFrame:
        return self.rows.loc[self.rows["detail"] == "", tables.RESULT_COLUMNS]

    def write(self, folder: Path) -> None:
        write_table(self.rows[tables.DETAIL_COLUMNS], folder / "details.csv")
        write_table(self.headline, folder / "results.csv")
        write_report(folder / "report.html", self.title, self.lead, self.sections)

    def show(self, folder: Path) -> None:
        for title, rows in tables.by_data_and_protocol(self.rows):
            print(f"\n{title}\n{tables.short_table(rows).to_string()}")
            print(PROTOCOL_NOTES[rows["protocol"].iloc[0]])
        print(f"\nResults: {folder / 'results.csv'}\nReport:  {folder / 'report.html'}")


def _section(title: str, rows: pd.DataFrame) -> Section:
    text = f"{PROTOCOL_NOTES[rows['protocol'].iloc[0]]} {GLOSSARY}"
    if rows["detail"].str.startswith("k curve").any():
        text += " The plot uses a sample of the questions."
    folded = [*tables.full_tables(rows), *tables.category_tables(rows)]
    return Section(title, text, [("", tables.short_table(rows))], figures.against_k(rows), folded)
