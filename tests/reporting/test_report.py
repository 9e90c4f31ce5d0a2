"""The verdict, and the report as a reader sees it."""

import re

import numpy as np
import pandas as pd
import pytest

from compat_lit.evaluation.measurements import Measurement, table_of
from compat_lit.reporting import figures
from compat_lit.reporting.verdict import shortcut_warning, verdict

KEYS = {"task": "fitb", "variant": "original", "slice": "all", "metric": "accuracy", "k": "all"}


def rows_with(outfits, **rates):
    rng = np.random.default_rng(0)
    values = {name: (rng.permutation(outfits) < rate * outfits).astype(float) for name, rate in rates.items()}
    return table_of([Measurement(KEYS, values | {"chance": np.full(outfits, 0.25)}, np.arange(outfits))])


@pytest.mark.parametrize(
    ("outfits", "model", "said", "enough"),
    [
        (1000, 0.7, "ahead by 20.0 points, which is beyond noise", True),
        (1000, 0.3, "behind by 20.0 points", True),
        (100, 0.8, "ahead by 30.0 points.*points off either way", False),
        (10_000, 0.502, "within noise", True),
        (100, 0.53, "100 outfits tested are too few", False),
        (10, 1.0, "10 outfits tested are too few", False),
    ],
)
def test_the_verdict(outfits, model, said, enough):
    text, is_enough = verdict(rows_with(outfits, mine=model, cosine=0.3, ease=0.5), "outfits")
    assert re.search(said, text) and is_enough == enough
    assert "50.0% for the best baseline, ease, and 25.0% by chance" in text


def test_blind_far_above_chance_is_pointed_out():
    assert "gets 60.0 where chance gets 25.0" in shortcut_warning(rows_with(1000, mine=0.7, blind=0.6))
    assert shortcut_warning(rows_with(1000, mine=0.7, blind=0.27)) == ""
    assert shortcut_warning(rows_with(10, mine=0.7, blind=0.4)) == ""


def test_the_plot_ends_at_the_figure_in_the_table():
    sampled = rows_with(100, mine=0.4).assign(k="3", detail="k curve, on a sample")
    (plot,) = figures.against_k(pd.concat([rows_with(1000, mine=0.7), sampled], ignore_index=True))
    assert list(plot.axes[0].lines[0].get_ydata()) == pytest.approx([40, 70])


def test_the_report_on_a_phone(shop_run, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto((shop_run / "report.html").as_uri())
    lead, table = page.locator(".lead").inner_text(), page.locator(".table").first
    assert "best baseline" in lead and "too few" in lead and "folds=5" in lead
    assert table.locator(".model th").inner_text() == "ranker (this model)" and "?" in table.inner_text()
    assert {"FITB", "AUC", "MRR", "NDCG", "warm", "blind", "chance"} <= set(
        page.locator("dt").all_inner_texts()
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    before = table.locator(".model th").bounding_box()["x"]
    assert table.evaluate("table => (table.scrollLeft = 1000, table.scrollLeft)") > 0
    assert table.locator(".model th").bounding_box()["x"] == before
