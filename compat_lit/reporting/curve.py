"""The learning curve: accuracy against the number of known looks, beside the baselines."""

from pathlib import Path
from textwrap import fill

import pandas as pd

from compat_lit.reporting import figures, glossary, tables
from compat_lit.reporting.report import PROTOCOL_NOTES, Section, write_report
from compat_lit.reporting.results import TERMINAL_WIDTH, explained
from compat_lit.reporting.verdict import TASKS, shortcut_warning
from data_prep.tables import write_table


def publish_curve(rows: pd.DataFrame, folder: Path) -> None:
    rows = rows[rows["detail"] == ""]
    write_table(rows[["looks", *tables.RESULT_COLUMNS, "low", "high"]], folder / "curve.csv")
    is_headline = rows["metric"].str.startswith(("accuracy", "recall")) & (rows["variant"] == "original")
    rows = rows[is_headline & (rows["slice"] == "all")]
    sections: list[Section] = []
    for name, part in rows.groupby(tables.measure_names(rows), sort=False):
        table = tables.marked_table(part, part["looks"].map("{:,} looks".format))
        most = part[part["looks"] == part["looks"].max()]
        section = explained(str(name), table, PROTOCOL_NOTES["heldout"], shortcut_warning(most))
        section.plots = figures.against_looks(part)
        if sections:  # the first has explained the words
            section.text, section.terms = "", glossary.terms_in(str(name), glossary.MEASURES)
        sections.append(section)
        print(
            f"\n{name}\n{table.to_string()}", *filter(None, [fill(section.warning, TERMINAL_WIDTH)]), sep="\n"
        )
    first = rows.iloc[0]
    lead = _trend(rows[(rows["model"] == first["model"]) & (rows["metric"] == first["metric"])])
    write_report(
        folder / "curve.html", f"What more looks buy: {first['model']} on {first['dataset']}", lead, sections
    )
    print(
        f"\n{fill(lead, TERMINAL_WIDTH)}\n\nResults: {folder / 'curve.csv'}\nReport:  {folder / 'curve.html'}"
    )


def _trend(rows: pd.DataFrame) -> str:
    last = rows.iloc[-1]
    does = f"{last['model']} {TASKS[last['task']]} {last['value']:.1%} of the time"
    text = f"With {last['looks']:,} known looks, {does}"
    if len(rows) == 1:
        return f"{text}."
    before = rows.iloc[-2]
    text += f", against {before['value']:.1%} with {before['looks']:,}."
    if last["outfits"] >= tables.FEWEST_OUTFITS and last["low"] > before["high"]:
        return f"{text} That gain is beyond noise, so more looks are likely to help further."
    return f"{text} The two intervals overlap, so this test cannot tell whether more looks would help."
