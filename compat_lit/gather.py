"""python -m compat_lit.gather sweep=DIR [compare=[ranker,paper]]"""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from data_prep.runtime.cli import run_command
from data_prep.runtime.sweep_log import unfinished_jobs

LEAD = (
    "Mean ± standard deviation over seeds and splits. "
    "A difference is paired by seed and questions, and has a 95% interval."
)
CELL_HEADER = "trained_on,dataset,origin,split,protocol,task,variant,slice,metric,k,"


def main(
    sweep: Annotated[list[Path], Field(min_length=1)],
    compare: tuple[str, str] | None,
    out: Path | None,
    overwrite: bool,
) -> None:
    from compat_lit.outputs import REPORT, claim_files, remove_files
    from compat_lit.reporting import sweeps
    from compat_lit.reporting.report import Section, write_report
    from data_prep.tables import write_table

    out = out or sweep[0]
    summary_files = {"summary.csv": CELL_HEADER + "contender,", "summary.html": REPORT}
    paired_file = {"paired.csv": CELL_HEADER + "value,"}
    claim_files(out, summary_files | (paired_file if compare else {}), overwrite)
    unfinished = [line for folder in sweep for line in unfinished_jobs(folder)]
    missing = f"{len(unfinished)} jobs did not finish, and are left out"
    if unfinished:
        print(f"{missing}:", *unfinished, sep="\n  ", end="\n\n")

    results = sweeps.read_results(sweep)
    gaps, results = compare and sweeps.paired(results, *compare), sweeps.distinct(results)
    summary = sweeps.summarise(results)
    sections = list(sweeps.sections(results, summary, gaps))
    if unfinished:
        sections.insert(0, Section(missing, "\n".join(unfinished)))
    write_table(summary, out / "summary.csv")
    if gaps is None:
        remove_files(out, paired_file)  # it would no longer match the summary
    else:
        write_table(gaps, out / "paired.csv")
    write_report(out / "summary.html", f"Sweep {out.resolve().name}", LEAD, sections)
    for section in sections:
        for name, table in section.tables:
            print(f"{section.title}: {name}\n{table.to_string()}\n")
    print(f"{LEAD}\nReport: {out / 'summary.html'}")
    if unfinished:
        print(f"{missing}. They are named above.")


if __name__ == "__main__":
    run_command("gather", main, lists=["sweep", "compare"])
