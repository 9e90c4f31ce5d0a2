import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_prep.readers import fashiongen
from data_prep.runtime.errors import InputError
from tests.readers import raw_files


def outfits_of(pairs):
    pairs = np.array(pairs, int).reshape(-1, 2).T
    return [outfit.tolist() for outfit in fashiongen.connected_outfits(pairs, 12, np.random.default_rng(0))]


def test_small_sets_stay_whole_and_large_ones_are_cut():
    assert outfits_of([(0, 1), (1, 2), (2, 3), (4, 5)]) == [[0, 1, 2, 3]]
    assert outfits_of([(n, n + 1) for n in range(5)]) == [[n, n + 1, n + 2] for n in range(4)]
    assert [len(outfit) for outfit in outfits_of([(0, n) for n in range(12)])] == [5]


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=30))
def test_outfits_are_connected_whatever_the_order_of_links(pairs):
    outfits = outfits_of(pairs)
    assert outfits == outfits_of([(b, a) for a, b in reversed(pairs)] * 2)
    for outfit in outfits:
        reached = {outfit[0]}
        for _ in outfit:
            reached |= {end for pair in pairs if reached & set(pair) for end in pair if end in outfit}
        assert sorted(reached) == outfit
        assert 3 <= len(outfit) <= 5


def test_seasons_split_the_outfits_and_the_front_photo_is_used(tmp_path):
    with (raw_files.write_fashiongen(tmp_path) / "links.csv").open("a") as file:
        file.write("\n10002,77\n10002,11490\n")
    catalog = fashiongen.read(tmp_path)
    assert np.bincount(catalog.splits).tolist() == [100, 23, 27]
    of_2014 = catalog.items["season"].str.endswith("2014").to_numpy()
    assert (of_2014[catalog.groups.members] == (catalog.splits > 0)[catalog.groups.owners]).all()
    assert "1 name an unknown product and 1 lie neither" in catalog.summary()
    assert (set(catalog.items["title"]), set(catalog.items["gender"])) == ({"Café"}, {"Men", "Women"})
    for n, outfit in list(enumerate(raw_files.outfits()))[::37]:
        (photo,) = catalog.photos(catalog.ids.get_loc(str(10_000 + 10 * n + outfit[0].category)))
        assert np.array_equal(Image.open(photo), raw_files.pixels(outfit[0]))


def test_links_are_asked_for_and_can_lie_elsewhere(tmp_path):
    folder = raw_files.write_fashiongen(tmp_path / "raw")
    links = (folder / "links.csv").rename(tmp_path / "mine.csv")
    with pytest.raises(InputError, match=r"lacks links\.csv.*dataset\.links=FILE"):
        fashiongen.read(folder)
    assert len(fashiongen.read(folder, links).groups) == 150
    links.write_text("item_a,item_b\nx,y\n")
    with pytest.raises(InputError, match="0 of its 1 links join known products"):
        fashiongen.read(folder, links)


def test_a_bad_file_is_named(tmp_path):
    path = raw_files.write_fashiongen(tmp_path) / fashiongen.FILES[1]
    with h5py.File(path, "a") as file:
        del file["input_season"]
    with pytest.raises(InputError, match=r"validation\.h5 has no input_season"):
        fashiongen.read(tmp_path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"validation\.h5 is cut off"):
        fashiongen.read(tmp_path)
