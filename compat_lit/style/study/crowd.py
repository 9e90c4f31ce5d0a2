"""Batches out to a crowd platform and results back in, as CSV in Mechanical Turk's layout."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Template

from compat_lit.style.study.assignments import AssignmentQueue, Work
from compat_lit.style.study.plan import QUESTIONS
from data_prep.cells import refuse_rows
from data_prep.runtime.errors import InputError
from data_prep.runtime.files import atomic
from data_prep.tables import read_table, write_table

NUMBERS = range(1, QUESTIONS + 1)
PLACES = ("anchor", "left", "right")
SIDES = {"left": "L", "right": "R", "": "."}
REJECTION = "Some questions were skipped, or too many of the check questions in your tasks were missed."


def export_batches(queue: AssignmentQueue, url: str, folder: Path) -> int:
    """Write batch.csv and template.html, and return the number of batches. The pictures are at `url`."""
    if not re.fullmatch(r"""https?://[^\s"'<>]+""", url):
        raise InputError(f"url={url} must be the pictures' web address, as in https://example.org/pictures.")
    rows = [
        [
            sheet.sheet,
            *(f"{url.rstrip('/')}/{queue.study.run.picture(row).name}" for row in np.ravel(sheet.questions)),
        ]
        for sheet in queue.post()
    ]
    columns = ["sheet", *(f"q{number}_{place}" for number in NUMBERS for place in PLACES)]
    write_table(pd.DataFrame(rows, columns=columns), folder / "batch.csv")
    template = Template(Path(__file__).with_name("crowd_task.html").read_text(encoding="utf-8"))
    with atomic(folder / "template.html") as draft:
        draft.write_text(template.render(numbers=NUMBERS), encoding="utf-8")
    return len(rows)


def import_results(
    queue: AssignmentQueue, path: Path, columns: dict[str, str] | None = None
) -> tuple[pd.DataFrame, int]:
    """Take in a whole results file or none of it. Returns the review to upload, and the count of new rows."""
    table = read_table(path, ["input.sheet", "workerid"], columns)
    strange = ~table["input.sheet"].isin(queue.posted())
    refuse_rows(
        path, table["input.sheet"], strange, "was not exported by this study. Check run= and the file"
    )
    letters = []
    for name in (f"answer.q{number}" for number in NUMBERS):
        if name not in table:
            raise InputError(
                f"{path} has no column {name}. Use the results of a task made from template.html."
            )
        letters.append(table[name].str.casefold().map(SIDES))
        refuse_rows(
            path, table[name], letters[-1].isna(), "is neither left nor right. Download the file again"
        )
    choices = map("".join, zip(*letters, strict=True))
    verdicts, new = queue.hand_in(list(map(Work, table["input.sheet"], table["workerid"], choices)))
    review = table.reindex(columns=["assignmentid", "hitid", "workerid", "input.sheet"], fill_value="")
    review.columns = pd.Index(["AssignmentId", "HITId", "WorkerId", "Input.sheet"])
    return review.assign(Approve=np.where(verdicts, "x", ""), Reject=np.where(verdicts, "", REJECTION)), new
