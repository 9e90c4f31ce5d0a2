"""`search` against the slow and obvious way, on synthetic items."""

from types import SimpleNamespace

import numpy as np
import open_clip
import pandas as pd
import pytest
import torch

from compat_lit.advice import photo_search, text_search
from compat_lit.advice.text_search import TextSearch
from data_prep.catalog import Catalog, item_table
from data_prep.cells import stems
from data_prep.features import network

ITEMS, WIDTH, TOP = 4000, 32, 10
RNG = np.random.default_rng(0)
KINDS, COLOURS = RNG.integers(4, size=ITEMS), RNG.integers(3, size=ITEMS)
TABLE = item_table(
    {
        "item_id": np.arange(ITEMS),
        "category": np.array(["Dresses", "Shirts", "Long Coats", "Bags"])[KINDS],
        "colour": np.array(["red", "navy blue", ""])[np.where(KINDS == 0, 0, COLOURS)],
        "title": [" ".join(RNG.choice(["red", "dress", "wool", *"abcdefgh"], n % 6)) for n in range(ITEMS)],
    }
)
LOOKS = RNG.normal(size=(7, WIDTH))
PHOTOS = np.float32(1 + 0.2 * (LOOKS[KINDS] + LOOKS[4 + COLOURS]) + RNG.normal(size=(ITEMS, WIDTH)))
TEXTS = {text: np.float32(RNG.normal(size=WIDTH)) for text in ("red dress", "blue wool coat", "bag", "none")}
POOLS = [np.arange(ITEMS), np.arange(0, ITEMS, 3), np.flatnonzero(KINDS > 1)]


def search_of(has_photos):
    catalog = Catalog("synthetic", TABLE, features=np.hstack([np.ones((ITEMS, 3), np.float32), PHOTOS]))
    clip = SimpleNamespace(embed_descriptions=lambda texts: TEXTS[texts[0]][None])
    mix = SimpleNamespace(clip_in=lambda catalog: (clip, slice(3, 3 + WIDTH))) if has_photos else None

    def coded(name):
        codes, values = pd.factorize(TABLE[name], sort=True)
        return codes, {value: code for code, value in enumerate(values)}

    return TextSearch(SimpleNamespace(encoded=SimpleNamespace(catalog=catalog, mix=mix), coded=coded))


def by_words(text):
    asked = set(stems(text))

    def of_item(*cells):
        cells = [set(stems(cell)) for cell in cells]
        matches = [[(1 + len(own & asked) / len(own)) / 2 for own in cells if word in own] for word in asked]
        return text_search.WORD_WEIGHT * sum(max(own, default=0) for own in matches)

    return np.array([*map(of_item, TABLE["category"], TABLE["colour"], TABLE["title"])])


def by_photos(text):
    cosines = pd.Series(PHOTOS @ TEXTS[text] / np.linalg.norm(PHOTOS, axis=1))
    left = own = (cosines - cosines.mean()) / cosines.std(ddof=0)
    for name in ("category", "colour"):
        values = left.groupby(TABLE[name])
        left = left - values.transform("sum") / (values.transform("size") + photo_search.PRIOR_ITEMS)
    return (own + photo_search.VALUE_WEIGHT * (own - left)).to_numpy()


def assert_holds_the_best(scores, expected, most_rows):
    for pool in POOLS:
        (rows,), (found,) = scores(None, pool, TOP)
        best = pool[np.argsort(-expected[pool].round(4), kind="stable")[:TOP]]
        assert set(best) <= set(rows) <= set(pool)
        assert (np.diff(rows) > 0).all() and len(rows) <= most_rows
        np.testing.assert_allclose(found, expected[rows], atol=1e-3)


@pytest.mark.parametrize("is_indexed", [False, True])
def test_photos_and_words_find_the_best_of_any_pool(monkeypatch, is_indexed):
    monkeypatch.setattr(photo_search, "INDEXED_ABOVE", 0 if is_indexed else ITEMS)
    monkeypatch.setattr(photo_search, "SHORTLIST", 80)
    search = search_of(has_photos=True)
    for text in TEXTS:
        expected = by_words(text) + by_photos(text)
        assert_holds_the_best(search.scores(text), expected, ITEMS // 8 if is_indexed else ITEMS)


def test_words_alone_find_the_earliest_of_the_best():
    search = search_of(has_photos=False)
    for text in TEXTS:
        expected = by_words(text)
        assert_holds_the_best(search.scores(text), np.where(expected > 0, expected, -np.inf), 2 * TOP)


@pytest.mark.parametrize("options", [{}, {"no_causal_mask": True}, {"pool_type": "last"}])
def test_a_text_gets_the_vector_that_open_clip_gives_it(monkeypatch, options):
    tower = {"layers": 1, "width": 64}
    model = open_clip.CLIP(16, tower | {"image_size": 32}, tower | {"heads": 1} | options).eval()
    monkeypatch.setattr(network, "create_clip", lambda name: model)
    texts, ours = ["bag", "a long navy dress"], network.ClipTextNetwork("ViT-B-32/openai")
    with torch.no_grad():
        expected = model.encode_text(ours.tokenizer(texts), normalize=True)
    np.testing.assert_allclose(ours.embed(texts[:1]), expected[:1], atol=1e-5)
    np.testing.assert_allclose(ours.embed(texts), expected, atol=1e-5)
