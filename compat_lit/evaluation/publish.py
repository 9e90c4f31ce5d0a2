"""Send a run's results to the terminal, to its files and to W&B."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import yaml
from pytorch_lightning.loggers import WandbLogger

from compat_lit.evaluation import figures, tables
from compat_lit.evaluation.exam import Outcome
from compat_lit.evaluation.report import PROTOCOL_NOTES, Section, write_report
from compat_lit.run import Run
from compat_lit.tracking import log_results
from data_prep.errors import InputError
from data_prep.tables import write_table

GLOSSARY = (
    "Brackets hold 95% intervals, bootstrapped by outfit. Cold: the answer is in no training outfit. "
    "Novel: it shares none with any item of the question."
)


def publish(run: Run, outcomes: Sequence[Outcome], folder: Path, tracker: WandbLogger | None) -> None:
    """The first of the `outcomes` names the report, and gives its sample questions."""
    catalog, samples = outcomes[0].catalog, outcomes[0].samples
    results = pd.concat([outcome.results for outcome in outcomes], ignore_index=True)
    if results.empty:
        raise InputError(
            f"No question could be made from {catalog.name}: its categories are too small. Add items."
        )
    sections = []
    for title, rows in tables.sittings(results):
        short, note = tables.short_table(rows), PROTOCOL_NOTES[rows["protocol"].iloc[0]]
        print(f"\n{title}\n{short.to_string()}\n{note}")
        folded = [*tables.full_tables(rows), *tables.category_tables(rows)]
        sampled = " The plot uses a sample of the questions." * bool(
            rows["detail"].str.startswith("k curve").any()
        )
        sections.append(
            Section(title, f"{note} {GLOSSARY}{sampled}", [("", short)], figures.against_k(rows), folded)
        )
    if samples:
        text = "The choices follow the model's scores, with all training context. The right one is framed."
        sections.append(Section("Sample questions", text, samples=samples))
    sections.append(Section("Training", plot=figures.learning_curves(run.history)))
    sections.append(
        Section("Settings", code=yaml.safe_dump(run.settings, sort_keys=False, allow_unicode=True))
    )

    headline = results.loc[results["detail"] == "", tables.RESULT_COLUMNS]
    write_table(
        results[[*tables.RESULT_COLUMNS, "low", "high", "detail", "origin", "split"]], folder / "details.csv"
    )
    write_table(headline, folder / "results.csv")
    write_report(
        folder / "report.html",
        f"{run.settings['model']['name']} on {catalog.name}",
        catalog.summary(),
        sections,
    )
    if tracker:
        log_results(tracker, headline, sections)
    print(f"\nResults: {folder / 'results.csv'}\nReport:  {folder / 'report.html'}")
