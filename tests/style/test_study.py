import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from compat_lit import InputError, StyleMetric
from compat_lit.style.run import StyleRun
from compat_lit.style.search import Query, nearest
from compat_lit.style.study.assignments import AssignmentQueue, Work
from compat_lit.style.study.plan import WHOLE, Plan, Score, draw_questions, parse_pairs
from compat_lit.style.study.rounds import Study

OTHER = str.maketrans("LR", "RL")


@pytest.fixture
def work(careful):
    """Do one batch, missing the given number of controls. Returns whether it was accepted."""

    def do(queue, rater, misses=0, contrary=False):
        sheet = queue.assign(rater)
        ((key,),) = queue.store.rows("SELECT key FROM sheets WHERE sheet = ?", sheet.sheet)
        choices = list(careful(sheet.questions).translate(OTHER if contrary else {}))
        for count, place in enumerate(place for place, letter in enumerate(key) if letter != "."):
            choices[place] = key[place].translate(OTHER if count < misses else {})
        return queue.hand_in([Work(sheet.sheet, rater, "".join(choices))])[0][0]

    return do


def questions(study, round):
    rows = study.store.rows("SELECT questions FROM batches WHERE round = ?", round)
    return np.vstack([json.loads(batch) for (batch,) in rows])


def test_each_round_pairs_the_nearest_by_the_last_metric_with_another(new_desk, work):
    queue = new_desk(pairs=(("chair", "table"),))
    study, catalog = queue.study, queue.study.run.catalog
    tables = np.flatnonzero(catalog.items["category"] == "table")
    assert work(queue, "ann") and work(queue, "ann")
    study.advance()
    learned = StyleMetric.load(study.metric_file(0, 1)).transform(catalog.features)
    for round, points in ((1, study.plain_points), (2, learned)):
        for anchor, near, other in questions(study, round):
            assert catalog.items["category"][anchor] == "chair"
            assert near == tables[np.linalg.norm(points[tables] - points[anchor], axis=1).argmin()]
            assert other in tables and other != near


@pytest.mark.parametrize("points", [None, np.random.default_rng(0).normal(size=(30, 2))])
def test_questions_within_a_category_have_three_items_and_do_not_repeat(points):
    rows = draw_questions(points, np.arange(30), np.arange(30), 200, np.random.default_rng(0))
    assert all(len(set(row)) == 3 for row in rows)
    assert len({(a, frozenset((b, c))) for a, b, c in rows}) == 200


@pytest.mark.parametrize("keep", [True, False])
def test_earlier_answers_are_kept_or_dropped(new_desk, work, keep):
    queue = new_desk(keep_answers=keep, start="random")
    for _ in range(4):
        work(queue, "ann")
    assert queue.assign("ann") is None and queue.study.finished
    answers, features = queue.study.answers(), queue.study.run.catalog.features
    used = answers[(answers["round"] == 2) | keep][["anchor", "near", "far"]]
    assert len(used) == (80 if keep else 40)
    expected = StyleMetric("diagonal", 0.01).fit(features, used)
    assert StyleMetric.load(queue.study.metric_file(0, 2)).diagonal_ == pytest.approx(expected.diagonal_)


def test_the_study_stops_when_accuracy_falls_and_keeps_the_best_metric(new_desk, work):
    queue = new_desk(rounds=5, keep_answers=False, stop="any_fall")
    for contrary in (False, False, False, True):
        work(queue, "ann", contrary=contrary)
    assert queue.assign("ann") is None
    assert queue.study.best_metrics() == {WHOLE: queue.study.metric_file(0, 1)}


def test_a_metric_clearly_worse_than_the_last_stops_the_study(new_desk, work):
    queue = new_desk(rounds=5, batches=4, sampling="random")
    for batch in range(8):
        work(queue, "ann")
        if batch == 4:  # the second round can then learn nothing
            queue.study.plan = replace(queue.study.plan, metric={"form": "diagonal", "strength": 1e6})
    assert queue.assign("ann") is None
    assert list(queue.study.rounds()["best"]) == [True, False]


def test_only_a_clear_fall_on_the_same_answers_stops_a_study_by_default():
    harder, worse = [Score(0.9, 0), Score(0.8, 1.0)], [Score(0.8, 0), Score(0.9, -2.5)]
    assert [Plan().finished(harder), Plan().finished(worse), Plan(stop="never").finished(worse)] == [0, 1, 0]
    assert [Plan().best_round(harder), Plan().best_round(worse)] == [2, 1]


def test_a_batch_passes_at_four_of_five_and_is_otherwise_posted_again(new_desk, work):
    queue = new_desk(batches=1)
    assert [work(queue, "ann", misses=2), work(queue, "bob", misses=1)] == [False, True]
    first, second = (json.loads(rows) for (rows,) in queue.store.rows("SELECT questions FROM sheets"))
    assert first != second
    assert {frozenset(row) for row in questions(queue.study, 1)} <= set(map(frozenset, first)) & set(
        map(frozenset, second)
    )
    assert queue.study.rounds()["rejection_rate"][0] == 0.5
    assert list(queue.study.answers()["rater"]) == ["bob"] * 20


def test_controls_stand_anywhere_and_on_either_side(new_desk):
    queue = new_desk()
    for rater in range(40):
        queue.assign(str(rater))
    keys = np.array([list(key) for (key,) in queue.store.rows("SELECT key FROM sheets")])
    assert ((keys != ".").sum(axis=1) == 5).all() and (keys != ".").any(axis=0).all()
    assert 70 < (keys == "L").sum() < 130


def test_one_lucky_batch_does_not_outweigh_a_record_of_failures(new_desk, work):
    queue = new_desk(batches=4)
    assert [work(queue, "ann", misses) for misses in (3, 0, 0)] == [False, False, True]
    assert [work(queue, "bob", misses) for misses in (0, 3, 3, 3)] == [True, False, False, False]
    assert queue.assign("bob") is None
    assert set(queue.study.answers()["rater"]) == {"ann"}
    assert queue.study.rounds()["wanted"][0] == 3


def test_several_raters_per_batch_are_different_people(new_desk, work):
    queue = new_desk(batches=1, raters=2, rounds=1)
    work(queue, "ann")
    assert queue.assign("ann") is None and not queue.study.finished
    work(queue, "bob")
    assert queue.assign("bob") is None and queue.study.finished


def test_raters_at_once_finish_each_round_once(new_desk, careful):
    queue = new_desk()

    def rate(rater):
        while sheet := queue.assign(rater):
            queue.hand_in([Work(sheet.sheet, rater, careful(sheet.questions))] * 2)

    with ThreadPoolExecutor() as pool:
        list(pool.map(rate, "abc"))
    queue.study.advance()
    rounds = queue.study.rounds()
    assert queue.study.finished and list(rounds["round"]) == [1, 2]
    assert len(queue.study.answers()) == 20 * rounds["accepted"].sum()


def test_a_study_killed_while_it_closes_a_round_resumes(new_desk, work):
    queue = new_desk(batches=1)
    begun = queue.assign("bob")
    queue.answer(begun.sheet, "bob", 0, "R")
    work(queue, "ann")
    script = """
import json, os, pathlib, sys
from compat_lit.style import run
from compat_lit.style.study import rounds as study
opened = study.Study(run.StyleRun.open(pathlib.Path(sys.argv[1])))
study.json = type("Dying", (), {"loads": json.loads, "dumps": lambda rows: os.kill(os.getpid(), 9)})
opened.advance()"""
    assert (
        subprocess.run([sys.executable, "-c", script, queue.study.run.folder], check=False).returncode == -9
    )
    resumed = AssignmentQueue(Study(StyleRun.open(queue.study.run.folder)))
    assert resumed.assign("bob") == begun._replace(choices="R" + "." * 24)
    assert list(resumed.study.rounds()["wanted"]) == [0, 1]


def test_a_full_disk_takes_in_all_of_a_file_or_none(new_desk, careful, monkeypatch):
    queue = new_desk()
    sheet = queue.post()[0]
    works = [Work(sheet.sheet, str(rater), careful(sheet.questions)) for rater in range(200)]
    connect = sqlite3.connect

    def cramped(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 1")  # which SQLite raises to the present size
        return database

    with monkeypatch.context() as patch, pytest.raises(sqlite3.OperationalError, match="full"):
        patch.setattr(sqlite3, "connect", cramped)
        queue.hand_in(works)
    assert queue.study.answers().empty
    assert queue.hand_in(works) == ([True] * 200, 200)


def test_pairs_are_read_and_small_categories_refused(new_desk):
    categories = pd.Series(["a:b", "c", "c", "a:b", "a:b", ""])
    assert parse_pairs(["a:b:c", "c : c"], categories) == (("a:b", "c"), ("c", "c"))
    assert parse_pairs(["all"], categories) == (("c", "a:b"),)
    with pytest.raises(InputError, match="Unknown category 'd'"):
        parse_pairs(["c:d"], categories)
    with pytest.raises(InputError, match="needs 2 items"):
        new_desk(pairs=(("chair", "sofa"),))


def test_the_committed_study_opens_searches_and_goes_on(fixtures, tmp_path, careful):
    study = Study(StyleRun.open(shutil.copytree(fixtures / "study_v1", tmp_path / "moved")))
    assert study.rounds()[["handed_in", "accepted", "wanted"]].to_numpy().tolist() == [[2, 1, 0], [0, 0, 1]]
    found = nearest(study.run, Query.of(study.run, "00123"), top=2)
    assert list(found["item_id"]) == ["item10", "item6"]
    assert list(found["distance"]) == pytest.approx([0.9384, 1.2879], abs=1e-3)
    queue = AssignmentQueue(study)
    sheet = queue.assign("ann")
    assert sheet.choices.count(".") == 24
    for position, side in enumerate(careful(sheet.questions)):
        queue.answer(sheet.sheet, "ann", position, side)
    assert queue.assign("ann") is None and study.finished


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("style.json", lambda data: data.replace(b'"format": 1', b'"format": 99'), "newer"),
        ("style.json", lambda data: data[:20], "damaged"),
        ("features.npy", lambda data: data[:-1] + b"x", "damaged"),
        ("study.sqlite", lambda data: b"", "damaged"),
        ("study.sqlite", lambda data: data[: len(data) // 2], "damaged"),
        ("study.sqlite", lambda data: data[::-1], "damaged"),
        ("metrics/pair0_round1.safetensors", lambda data: data[:-1], "not a whole"),
    ],
)
def test_a_damaged_or_newer_study_is_refused(fixtures, tmp_path, style, name, spoil, message):
    folder = shutil.copytree(fixtures / "study_v1", tmp_path / "copy")
    (folder / name).write_bytes(spoil((folder / name).read_bytes()))
    with pytest.raises(SystemExit, match=message):
        style("search", run=folder, query="123")
