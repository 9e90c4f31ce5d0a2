import ast
import gzip
import json
import signal
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import amazon_reader
from data_prep.readers import amazon
from data_prep.readers.amazon_files import parse_literal
from data_prep.runtime.errors import InputError
from data_prep.runtime.limits import MAX_LINE_BYTES
from tests.readers.raw_files import write_amazon, write_amazon_records

TEXT = st.text(st.sampled_from("'\"\\\n[]{}:, aé\x00😀"))
PARSED = "{'also_bought': ['Men'], 'bought_together': "  # a start that no quick test can rule out
LITERALS = st.recursive(
    TEXT | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.none() | st.booleans(),
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=8,
)


@given(LITERALS)
def test_any_literal_comes_back(value):
    assert parse_literal(repr(value)) == value


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@given(st.text(st.sampled_from("'\"\\[], a1"), max_size=10))
def test_what_python_refuses_is_refused(text):
    def result(parse):
        try:
            return parse(f"[{text}]")
        except (SyntaxError, ValueError, TypeError):
            return "refused"

    assert result(parse_literal) == result(ast.literal_eval)


def test_real_lines_parse_as_in_python(real_data):
    with gzip.open(real_data / "amazon/meta_Digital_Music_head.json.gz", "rt") as file:
        lines = list(file)[::5]
    assert list(map(parse_literal, lines)) == list(map(ast.literal_eval, lines))


def test_subsets_equal_those_of_a_plain_reader(tmp_path):
    amazon_reader.write_files(tmp_path, products=1500)
    assert amazon_reader.ours(tmp_path) == amazon_reader.plain(tmp_path)


def listing(asin, partners, path=("Men", "Shoes"), relations=amazon.RELATIONS, **more):
    related = {name: [partner * 10 for partner in partners] for name in relations}
    return {**more, "asin": asin * 10, "related": related, "categories": [[amazon.ROOT, *path]]}


def write(folder, products, with_features="BA"):
    return write_amazon_records(folder, products, [(a * 10, np.full(4096, ord(a))) for a in with_features])


@pytest.mark.parametrize("spelling", [repr, json.dumps, lambda line: f"\ufeff{line}\r\n"])
def test_the_papers_rule_picks_the_products(tmp_path, spelling):
    decoy = "'related': {'also_bought': ['AAAAAAAAAA'], 'bought_together': []} [[[[" * 9
    products = [
        listing("A", "ABCDEFG", description=decoy),
        listing("B", "A", path=["Men"]),
        listing("C", "A", path=["Women"]),
        listing("D", "A", relations=["also_bought"], description=decoy),
        listing("E", "A"),  # has no features
        listing("F", "A", path=[], title="Men's"),
        listing("H", "H"),
    ]
    catalog = amazon.read(write(tmp_path, map(spelling, products), "HFDCBA"), "Men")
    assert catalog.items[["item_id", "category"]].to_numpy().tolist() == [["B" * 10, ""], ["A" * 10, "Shoes"]]
    assert catalog.features[:, -1].tolist() == [ord("B"), ord("A")]
    assert [list(link) for link in catalog.groups] == [[0, 1]]
    assert "5 of 7 products" in catalog.notes[0]
    assert "without features (1)" in catalog.notes[0]


def test_one_reading_serves_all_subsets_and_seeds(tmp_path, monkeypatch):
    first = amazon.read(write_amazon(tmp_path), "Men")
    monkeypatch.delattr(amazon, "write_subsets")
    for department, relation in product(amazon.DEPARTMENTS, amazon.RELATIONS):
        catalog = amazon.read(tmp_path, department, relation)
        assert catalog.name == f"amazon_{department.lower()}_{relation}"
        assert catalog.ids.str.startswith(f"B0{department[0]}").all()
        assert np.bincount(catalog.splits) / len(catalog.splits) == pytest.approx(
            [0.65, 0.17, 0.18], abs=0.01
        )
    other = amazon.read(tmp_path, "Men", split_seed=1)
    assert set(other.group_ids) == set(first.group_ids)
    assert set(other.group_ids[other.splits == 2]) != set(first.group_ids[first.splits == 2])


@pytest.mark.parametrize(("full_size", "origin"), [(3, "real"), (4, "stand-in")])
def test_only_files_of_full_size_count_as_real(tmp_path, monkeypatch, full_size, origin):
    monkeypatch.setenv("COMPAT_LIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(amazon, "FULL_SIZE", full_size)
    write(tmp_path, [listing(asin, "AB") for asin in "ABCD"], "ABC")
    assert amazon.read(tmp_path, "Men").origin == origin


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{'a': '" + "x" * MAX_LINE_BYTES + "'}", "longer than 1,000,000"),
        ("{'a': " + "[" * 100_000 + "]" * 100_000 + "}", "nested more than 20"),
        (PARSED + "-" * 100_000 + "1}", "not Amazon's 2014"),
        (PARSED + "'\\" * 200_000 + "}", "not Amazon's 2014"),
        (PARSED + "print('run')}", "not Amazon's 2014"),
        (repr(listing("C", "A") | {"related": ["also_bought", "bought_together"]}), "a dict under related"),
        ("{'asin': 'cut o", "not one product"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_line_is_named_and_never_run(tmp_path, capsys, line, message):
    with pytest.raises(InputError, match=f"line 2 .*{message}"):
        amazon.read(write(tmp_path, [listing("A", "B"), line]), "Men")
    assert "run" not in capsys.readouterr().out


@pytest.mark.parametrize("name", [amazon.METADATA, amazon.FEATURES])
def test_a_cut_off_file_is_refused(tmp_path, name):
    path = write_amazon(tmp_path) / name
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{name} is cut off"):
        amazon.read(tmp_path, "Men")


def test_features_that_are_not_numbers_are_refused(tmp_path):
    vectors = [("A" * 10, np.ones(4096)), ("B" * 10, np.full(4096, np.nan))]
    with pytest.raises(InputError, match="record 2 holds NaN"):
        amazon.read(write_amazon_records(tmp_path, [listing("A", "B"), listing("B", "")], vectors), "Men")


def test_an_empty_subset_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no also_bought link .* Women"):
        amazon.read(write(tmp_path, [listing("A", "B"), listing("B", "")]), "Women")


def test_the_2018_format_is_named_even_without_features(tmp_path):
    write(tmp_path, [json.dumps({"category": [amazon.ROOT], "also_buy": [], "asin": "A" * 10})])
    (tmp_path / amazon.FEATURES).unlink()
    with pytest.raises(InputError, match="2018 format"):
        amazon.read(tmp_path, "Men")


@pytest.mark.parametrize("killed", [False, True], ids=["full disk", "killed"])
def test_a_fault_while_writing_leaves_nothing_taken_for_whole(tmp_path, monkeypatch, killed):
    """A file size limit stops the first feature matrix half way, with an error or with a fatal signal."""
    monkeypatch.setenv("COMPAT_LIT_CACHE", str(tmp_path / "cache"))
    script = f"""
import resource, runpy, signal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
runpy.run_module("data_prep", run_name="__main__", alter_sys=True)
"""
    folder = write_amazon(tmp_path / "raw")
    command = [sys.executable, "-c", script, "dataset=amazon_men", f"dataset.dir={folder}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (-signal.SIGXFSZ if killed else 1)
    assert killed or "free space" in result.stderr
    catalog = amazon.read(folder, "Men")
    assert catalog.features.shape == (117, 4096)
    assert catalog.features[-1].any()
    assert sorted(path.name for path in folder.iterdir()) == [amazon.FEATURES, amazon.METADATA]
