"""What is inferred from names, photos and outfits, and how a shop's rules.yaml changes it."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat_lit import InputError
from compat_lit.rules.constraints import Constraints
from data_prep.groups import Groups
from data_prep.readers.folder import read
from data_prep.roles import role_of_name
from tests.support import edit_table
from tests.wardrobe import write_wardrobe


@pytest.fixture(scope="module")
def wardrobe(tmp_path_factory):
    return write_wardrobe(tmp_path_factory.mktemp("rules") / "wardrobe")


@pytest.fixture(scope="module")
def catalog(wardrobe):
    return read(wardrobe)


def with_rules(wardrobe, folder, text):
    shutil.copytree(wardrobe, folder, dirs_exist_ok=True)
    (folder / "rules.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Constraints(read(folder)).rules


def by_category(rules, slots, rename=str):
    return {rename(category) for slot in slots for category in rules.slots.get(slot, [slot])}


def backwards(name):
    return name[::-1]


@pytest.mark.parametrize(("outfits", "rename"), [(0, str), (30, str), (400, str), (800, backwards)])
def test_slots_come_from_names_or_from_outfits_despite_odd_ones(tmp_path, outfits, rename):
    rules = Constraints(read(write_wardrobe(tmp_path / "shop", outfits, rename))).rules
    shared = [by_category(rules, [slot], rename) for slot, own in rules.slots.items() if len(own) > 1]
    assert sorted(map(sorted, shared)) == [["Shirts", "Sweaters"], ["Skirts", "Trousers"]]
    assert not by_category(rules, rules.limits, rename) - {"Vases", "Rugs"}
    assert sorted(sorted(by_category(rules, slots, rename)) for slots in rules.whole_looks) == [
        ["Dresses", "Shoes"],
        ["Shirts", "Shoes", "Skirts", "Sweaters", "Trousers"],
    ]
    never = {
        frozenset([first, second])
        for slot, others in rules.never_together.items()
        for first in by_category(rules, [slot], rename)
        for second in by_category(rules, others, rename)
    }
    assert (
        {"Dresses", "Skirts"} in never and {"Dresses", "Shirts"} in never and {"Dresses", "Bags"} not in never
    )
    assert rename is backwards or {"Vases", "Shirts"} in never
    assert rules.keep_to == ["gender"] and rules.prefer == ["colour", "season"][outfits == 0 :]


def test_outfits_overrule_a_misleading_name(tmp_path):
    folder = write_wardrobe(tmp_path / "shop", rename=lambda name: name.replace("Bags", "Shoe"))
    assert Constraints(read(folder)).rules.slots["footwear"] == ["Shoes"]


def test_a_season_that_outfits_mix_is_not_preferred(wardrobe, tmp_path):
    folder = shutil.copytree(wardrobe, tmp_path / "shop")
    edit_table(folder / "items.csv", lambda items: items.assign(season=items["item_id"].str[-1]))
    assert Constraints(read(folder)).rules.prefer == ["colour"]


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("T-Shirts", "top"),
        ("Shirt dresses", "one-piece"),
        ("Dress shoes", "footwear"),
        ("Apparel > Women > HOODIES", "top"),
        ("Bikini tops", "underwear"),
        ("Table tops", "home"),
        ("Shoe racks", "home"),
        ("Watches", "accessory"),
        ("Cooker hoods", ""),
        ("Röcke", ""),
    ],
)
def test_roles_by_name(name, role):
    assert role_of_name(name) == role


def test_what_a_run_writes_reads_back_as_the_same_rules(wardrobe, catalog, tmp_path):
    rules = Constraints(catalog).rules
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert with_rules(wardrobe, tmp_path, rules.text().replace("\n", "\r\n").encode(encoding)) == rules


def test_given_parts_stand_and_the_rest_suits_them(wardrobe, tmp_path):
    text = "slots:\n  No: [Trousers, Skirts, Dresses]\nkeep_to: Season\nprefer:\nexposure: 0.2\n"
    rules = with_rules(wardrobe, tmp_path, text)
    assert (rules.keep_to, rules.prefer, rules.exposure) == (["Season"], [], 0.2)
    assert list(rules.slots) == ["No"] and "No" in rules.never_together["Vases"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slots: {top: [Shirt]}", "rules.yaml: Unknown category 'Shirt'. Nearest: Shirts"),
        ("slots: {a: [Shirts], b: [Shirts]}", "Shirts is listed twice"),
        ("slots: {Shirts: [Sweaters]}", "Shirts is also a category"),
        ("slots: {a: []}", "a has no category"),
        ("limits: {Shirts: 2}", "Unknown slot 'Shirts'"),
        ("limits: {top: 0}", "rules.yaml, limits.top: .*greater than 0"),
        ("keepto: [gender]", "Nearest: keep_to"),
        ("prefer: [saison]", "Nearest: season"),
        ("exposure: 5%", "rules.yaml, exposure: .*such as 0.05"),
        ("slots:\n\ttop: [Shirts]", "rules.yaml, line 2: "),
        ("- gender", "should hold lines such as"),
        ("slots: {é: [Shirts]}".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_place(wardrobe, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        with_rules(wardrobe, tmp_path, text)


@given(st.lists(st.lists(st.integers(0, 233), min_size=2, max_size=6, unique=True), min_size=1, max_size=5))
def test_violations_against_a_plain_loop(catalog, outfits):
    rules = {"prefer": [], "limits": {"bag": 2}, "never_together": {"one-piece": ["bottom"]}}
    constraints = Constraints(replace(catalog, rules=rules))
    slot_of = {category: slot for slot, own in constraints.rules.slots.items() for category in own}

    def is_broken(rows):
        items = catalog.items.iloc[rows]
        slots = [slot_of.get(category, category) for category in items["category"]]
        too_many = any(slots.count(slot) > (2 if slot == "bag" else 1) for slot in slots)
        return too_many or {"one-piece", "bottom"} <= set(slots) or {"Men", "Women"} <= set(items["gender"])

    assert np.array_equal(~constraints.allows(Groups.from_lists(outfits)), list(map(is_broken, outfits)))


def test_mangos_slots_are_found_without_its_names(real_data):
    catalog = read(real_data / "mango")
    rules = Constraints(
        replace(catalog, items=catalog.items.assign(category=catalog.items["category"].str[::-1]))
    ).rules
    slots = [set(map(backwards, own)) for own in rules.slots.values()]
    for expected in (
        {"Jeans", "Trousers", "Skirts", "Shorts"},
        {"Shirt", "Tops", "Sweater"},
        {"Dresses", "Jumpsuit"},
    ):
        assert any(expected <= slot for slot in slots)
    assert not any({"Dresses", "Jeans"} <= slot for slot in slots) and len(rules.whole_looks) == 2


def test_links_from_one_piece_to_the_others_teach_no_false_rule(catalog):
    pairs = Groups.from_lists([outfit[0], other] for outfit in catalog.groups for other in outfit[1:])
    rules = Constraints(replace(catalog, groups=pairs, links=True)).rules
    assert rules.whole_looks == [["top", "bottom", "footwear"], ["one-piece", "footwear"]]
    assert set(rules.never_together) == {"Vases", "Rugs", "one-piece"}
