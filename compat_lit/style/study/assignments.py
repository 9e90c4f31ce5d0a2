"""Hand out batches and judge the answers, alike for the local page, crowd files and simulated raters."""

import json
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compat_lit.style.study.controls import require_controls
from compat_lit.style.study.plan import CONTROLS, PASS_MARK, QUESTIONS
from compat_lit.style.study.rounds import Study
from data_prep.runtime.errors import InputError

BLANK = "." * QUESTIONS


class Sheet(NamedTuple):
    """All that a rater may see of a batch: rows of (anchor, left, right), and their own choices so far."""

    sheet: str
    questions: list[list[int]]
    choices: str = BLANK


class Work(NamedTuple):
    sheet: str
    rater: str
    choices: str


class AssignmentQueue:
    def __init__(self, study: Study, rng: np.random.Generator | None = None) -> None:
        require_controls(study)
        self.study, self.store = study, study.store
        self.rng = rng or np.random.default_rng()  # not the study's seed: no one may foresee the sides

    def assign(self, rater: str) -> Sheet | None:
        """The rater's unfinished sheet, or a new one, or None if no batch needs them."""
        self.study.advance()
        with self.store.transaction() as database:
            begun = database.execute(
                """SELECT sheet, questions, choices FROM work JOIN sheets USING (sheet)
                WHERE rater = ? AND passed IS NULL""",
                [rater],
            ).fetchone()
            if begun:
                return Sheet(begun[0], json.loads(begun[1]), begun[2])
            # Sheets in progress only make a batch less urgent, so an abandoned one holds up nothing.
            batch = database.execute(
                """SELECT batch FROM current LEFT JOIN sheets USING (batch) LEFT JOIN work USING (sheet)
                WHERE raters < :wanted AND :rater NOT IN (SELECT rater FROM records WHERE barred)
                GROUP BY batch HAVING NOT total(rater = :rater AND accepted)
                ORDER BY total(rater = :rater), raters + total(sheet NOT NULL AND passed IS NULL), batch""",
                {"rater": rater, "wanted": self.study.plan.raters},
            ).fetchone()
            if not batch:
                return None
            sheet = self._new_sheet(database, batch[0], exported=False)
            database.execute("INSERT INTO work VALUES (?, ?, ?, NULL, NULL)", [sheet.sheet, rater, BLANK])
            return sheet

    def answer(self, sheet: str, rater: str, position: int, side: str) -> bool:
        """Save one choice, and return whether it handed the sheet in. After that, nothing changes it."""
        with self.store.transaction() as database:
            mine = "WHERE sheet = ? AND rater = ?"
            found = database.execute(f"SELECT choices, passed FROM work {mine}", [sheet, rater]).fetchone()
            if not found:
                raise InputError("This batch was not given to you. Reload the page.")
            if found[1] is not None:
                return False
            choices = found[0][:position] + side + found[0][position + 1 :]
            database.execute(f"UPDATE work SET choices = ? {mine}", [choices, sheet, rater])
            if complete := "." not in choices:
                _judge(database, [Work(sheet, rater, choices)])
            return complete

    def post(self) -> list[Sheet]:
        """A sheet for each batch that wants answers. One that is out and unanswered is given again."""
        self.study.advance()
        with self.store.transaction() as database:
            rows = database.execute(
                """SELECT batch, sheet, out.questions FROM current LEFT JOIN (
                    SELECT * FROM sheets WHERE exported AND sheet NOT IN (SELECT sheet FROM work)
                ) AS out USING (batch) WHERE raters < ? ORDER BY batch""",
                [self.study.plan.raters],
            ).fetchall()
            return [
                Sheet(sheet, json.loads(questions))
                if sheet
                else self._new_sheet(database, batch, exported=True)
                for batch, sheet, questions in rows
            ]

    def posted(self) -> set[str]:
        return {sheet for (sheet,) in self.store.rows("SELECT sheet FROM sheets WHERE exported")}

    def hand_in(self, works: Sequence[Work]) -> tuple[list[bool], int]:
        """Whether each is accepted, and how many were new. Work seen before keeps its verdict."""
        with self.store.transaction() as database:
            insert = """INSERT INTO work VALUES (?, ?, ?, NULL, NULL)
                ON CONFLICT DO UPDATE SET choices = excluded.choices WHERE passed IS NULL"""
            first = {work[:2]: work for work in reversed(works)}
            new = [work for work in reversed(first.values()) if database.execute(insert, work).rowcount]
            _judge(database, new)
            query = "SELECT accepted FROM work WHERE sheet = ? AND rater = ?"
            return [bool(database.execute(query, work[:2]).fetchone()[0]) for work in works], len(new)

    def _new_sheet(self, database: sqlite3.Connection, batch: int, exported: bool) -> Sheet:
        pair, asked = database.execute(
            "SELECT pair, questions FROM batches WHERE batch = ?", [batch]
        ).fetchone()
        pool = self.rng.permutation(
            database.execute("SELECT pair IS NOT ?, anchor, near, far FROM controls", [pair]).fetchall()
        )
        # Controls on other categories would stand out, so they only fill up.
        rows = np.vstack([pool[pool[:, 0].argsort(kind="stable")][:CONTROLS, 1:], json.loads(asked)])
        swapped, order = self.rng.random(QUESTIONS) < 0.5, self.rng.permutation(QUESTIONS)
        questions = np.where(swapped[:, None], rows[:, [0, 2, 1]], rows)[order].tolist()
        key = "".join("." if row >= CONTROLS else "R" if swapped[row] else "L" for row in order)
        sheet = f"b{self.rng.bytes(8).hex()}"  # the letter keeps a spreadsheet from reading a number
        database.execute(
            "INSERT INTO sheets VALUES (?, ?, ?, ?, ?)", [sheet, batch, exported, json.dumps(questions), key]
        )
        return Sheet(sheet, questions)


def _judge(database: sqlite3.Connection, works: Sequence[Work]) -> None:
    """Accept complete work that passes its controls, if its rater has passed more often than failed.

    All are marked before any is accepted, so the order of a crowd file's rows changes nothing.
    """
    for sheet, rater, choices in works:
        (key,) = database.execute("SELECT key FROM sheets WHERE sheet = ?", [sheet]).fetchone()
        right = sum(answer == choice for answer, choice in zip(key, choices, strict=True))
        passed = "." not in choices and right >= PASS_MARK * CONTROLS
        database.execute("UPDATE work SET passed = ? WHERE sheet = ? AND rater = ?", [passed, sheet, rater])
    database.executemany(
        """UPDATE work SET accepted = passed AND (SELECT passes > failures FROM records WHERE rater = :rater)
        WHERE sheet = :sheet AND rater = :rater""",
        [work._asdict() for work in works],
    )
