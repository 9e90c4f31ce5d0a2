"""Each public data set through its YAML file and `prepare`."""

import pytest
from omegaconf import OmegaConf

from data_prep.prepare import prepare
from data_prep.runtime.errors import InputError
from data_prep.runtime.settings import CONF
from tests.readers import raw_files

NAMES = {
    "amazon_men": "amazon_men_also_bought",
    "amazon_women": "amazon_women_also_bought",
    "polyvore": "polyvore",
    "polyvore_outfits": "polyvore_outfits_nondisjoint",
    "fashiongen": "fashiongen",
    "mango": "mango",
}


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


@pytest.fixture
def dataset(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return OmegaConf.to_container(OmegaConf.load(CONF / f"dataset/{name}.yaml"))


def test_missing_files_are_named_with_their_folder(dataset, tmp_path):
    with pytest.raises(InputError, match=f"{dataset['dir']} lacks ") as refusal:
        prepare(dataset, None)
    assert ("dataset.download=true" in str(refusal.value)) == ("download" in dataset)
    assert list(tmp_path.iterdir()) == []


def test_the_default_folder_is_read_and_supplied_features_need_no_photos(name, dataset, tmp_path):
    folder = tmp_path / dataset["dir"]
    getattr(raw_files, f"write_{folder.name}")(folder)
    for photo in list(folder.rglob("*.jpg")):
        photo.unlink()
    before = set(folder.rglob("*"))
    features = raw_files.write_features(tmp_path / "features.npz", prepare(dataset, None).ids)
    catalog = prepare(dataset | {"features": str(features)}, None)
    assert (catalog.name, catalog.origin) == (NAMES[name], "stand-in")
    assert catalog.features.shape == (len(catalog), 16)
    assert set(folder.rglob("*")) == before
