"""The study's SQLite file. Every change is one transaction, so a kill or a full disk loses nothing saved."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from compat_lit.style.run import damaged
from data_prep.runtime.errors import InputError

FILE = "study.sqlite"
# Questions are JSON lists of item rows. `key` and `choices` have a letter for each: L, R, or "." for none.
SCHEMA = """
CREATE TABLE plan (settings TEXT NOT NULL);
CREATE TABLE controls (pair INT, anchor INT, near INT, far INT, PRIMARY KEY (anchor, near, far));
-- A round's accuracy is null until its answers are in and its metric is saved.
CREATE TABLE rounds (pair INT, round INT, accuracy REAL, lead REAL, PRIMARY KEY (pair, round));
CREATE TABLE batches (batch INTEGER PRIMARY KEY, pair INT, round INT, questions TEXT);
-- A sheet is one posting of a batch, with its own controls, order and sides.
CREATE TABLE sheets (sheet TEXT PRIMARY KEY, batch INT, exported INT, questions TEXT, key TEXT);
-- One rater's answers to one sheet. `passed` and `accepted` are null until it is handed in.
CREATE TABLE work (
    sheet TEXT, rater TEXT, choices TEXT, passed INT, accepted INT, PRIMARY KEY (sheet, rater)
);
CREATE INDEX work_of_rater ON work (rater);
CREATE INDEX sheets_of_batch ON sheets (batch);
"""
# The rules are not stored in the file, so that a study follows the version that opens it.
VIEWS = """
CREATE TEMP VIEW records AS
    SELECT rater, sum(passed) AS passes, sum(NOT passed) AS failures, sum(accepted) AS accepted,
        sum(NOT passed) >= sum(passed) + 2 AS barred
    FROM work WHERE passed NOT NULL GROUP BY rater;
-- The work that is learned from: one for each rater and batch, and none of a barred rater's.
CREATE TEMP VIEW counted AS
    SELECT pair, round, batch, rater, min(work.rowid) AS arrival, sheets.questions, key, choices
    FROM work JOIN sheets USING (sheet) JOIN batches USING (batch)
    WHERE accepted AND rater NOT IN (SELECT rater FROM records WHERE barred) GROUP BY batch, rater;
CREATE TEMP VIEW current AS
    SELECT pair, round, batch, batches.questions, count(rater) AS raters
    FROM rounds JOIN batches USING (pair, round) LEFT JOIN counted USING (pair, round, batch)
    WHERE accuracy IS NULL GROUP BY batch;
"""


class StudyStore:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        if not self.path.is_file():
            raise InputError(f"{folder} has no {FILE}, so it is not a study. Begin one with `start`.")
        if (verdict := self.rows("PRAGMA main.quick_check(1)")[0][0]) != "ok":
            raise damaged(folder, f"{FILE}: {verdict}")

    @staticmethod
    def create(folder: Path, settings: str) -> None:
        with closing(sqlite3.connect(folder / FILE)) as database, database:
            database.executescript(f"BEGIN; {SCHEMA}")
            database.execute("INSERT INTO plan VALUES (?)", [settings])

    @contextmanager
    def transaction(self, mode: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.executescript(f"PRAGMA temp_store = MEMORY; {VIEWS} BEGIN {mode}")
                yield database
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB") or "no such" in str(error):
                raise damaged(self.path.parent, f"{FILE}: {error}") from None
            raise

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.transaction("DEFERRED") as database:
            return database.execute(query, values).fetchall()

    def table(self, query: str, *values: object) -> pd.DataFrame:
        with self.transaction("DEFERRED") as database:
            cursor = database.execute(query, values)
            return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])
