"""Colours, words and several backbones side by side."""

import json
import shutil

import numpy as np
import open_clip
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from compat_lit import InputError, Stylist
from data_prep.features.colour import ColourHistogram
from data_prep.features.mix import Mix
from data_prep.features.words import word_features
from data_prep.readers import folder as folder_reader
from tests.support import command, edit_table

FABRICS = ["linen", "velvet", "denim", "tweed"]


def titled(shop, folder, photos=True):
    """The shop without outfits, and with titles whose fabric has nothing to do with the colour."""
    shutil.copytree(
        shop, folder, ignore=shutil.ignore_patterns("outfits.csv", *([] if photos else ["images"]))
    )

    def with_titles(items):
        fabrics = [FABRICS[int(item[-1]) // 2] for item in items["item_id"]]
        return items.assign(title=fabrics + (" " + items["category"]))

    edit_table(folder / "items.csv", with_titles)
    return folder


def train(folder, *overrides):
    settings = ["dataset=catalog", f"dataset.dir={folder}", f"out={folder / 'run'}", "logger=none"]
    command("compat_lit.train", *settings, *overrides)
    return Stylist.load(folder / "run")


def histogram(product, backdrop):
    picture = Image.new("RGB", (96, 96), backdrop)
    picture.paste(product, (20, 20, 76, 76))
    extractor = ColourHistogram()
    return extractor.embed([extractor.load(picture)])[0]


def test_the_histogram_is_of_the_product_and_not_of_its_backdrop():
    navy = histogram("navy", "white")
    assert navy @ histogram("navy", "beige") > 0.85
    assert navy @ histogram("darkred", "white") < 0.2
    assert navy @ histogram("navy", "navy") > 0.8


def test_words_ignore_case_accents_and_markup_and_the_title_leads():
    items = pd.DataFrame(
        {
            "title": ["Crêpe dress", "CREPE DRESS", "", "", "boot"],
            "description": ["<p class='x'>in&nbsp;silk</p>", "in silk", "", "boot", ""],
        }
    )
    features = word_features(items)
    np.testing.assert_allclose(features[0], features[1])
    np.testing.assert_allclose(2 * features[3], features[4])
    assert features[4].any() and not features[2].any()


def test_a_catalogue_of_words_alone_works_by_default(shop, tmp_path):
    stylist = train(titled(shop, tmp_path / "shop", photos=False))
    assert "how alike the items' words are" in stylist.basis
    assert set(stylist.complete("red-0-4", "Footwear", top=8, rules=False)["item_id"].str[-1]) == {"4", "5"}
    stylist.add(items=[{"item_id": "new", "category": "Tops", "title": "Tweed jacket"}])
    assert set(stylist.complete("new", "Footwear", top=8, rules=False)["item_id"].str[-1]) == {"6", "7"}
    with pytest.raises(InputError, match="words alone"):
        stylist.complete([shop / "images/red-0-4.png"])


def test_photos_that_are_named_but_missing_are_not_passed_over(shop, tmp_path):
    folder = titled(shop, tmp_path / "shop", photos=False)
    edit_table(folder / "items.csv", lambda items: items.assign(image=items["item_id"] + ".png"))
    with pytest.raises(SystemExit, match="None of the photos"):
        train(folder)


def test_photos_and_words_both_count_and_a_new_photo_needs_no_words(shop, tmp_path):
    stylist = train(titled(shop, tmp_path / "shop"), "backbone=[words,colour]")
    assert set(stylist.complete("red-0-4", "Footwear", top=2, rules=False)["item_id"]) == {
        "red-2-4",
        "red-2-5",
    }
    with (shop / "images/blue-0-4.png").open("rb") as photo:
        assert stylist.complete([photo], "Footwear", top=6)["item_id"].str.startswith("blue").all()


def test_an_update_reads_new_titles_and_keeps_the_photos_features(shop, tmp_path, monkeypatch):
    folder = titled(shop, tmp_path / "shop")
    before = train(folder, "backbone=[colour,words]")
    edit_table(
        folder / "items.csv", lambda t: t.assign(title=t["title"].mask(t["item_id"] == "red-0-4", "tweed"))
    )
    monkeypatch.setenv("COMPAT_LIT_CACHE", str(tmp_path / "empty cache"))
    monkeypatch.delattr(ColourHistogram, "load")
    command("compat_lit.update", f"run={folder / 'run'}")
    after, (photos, _) = Stylist.load(folder / "run"), before.catalog.block_columns
    np.testing.assert_array_equal(after.catalog.features[:, photos], before.catalog.features[:, photos])
    assert set(after.complete("red-0-4", "Footwear", top=2, rules=False)["item_id"]) == {"red-2-6", "red-2-7"}


def test_a_new_photo_gets_the_features_that_it_has_in_the_catalogue(shop):
    mix = Mix.of({"parts": [{"name": "test_resnet", "crop": 32, "pretrained": False}, "colour", "words"]})
    catalog = folder_reader.read(shop)
    catalog = (mix := mix.suited_to(catalog)).with_features(catalog, skip_bad_photos=False)
    assert catalog.block_kinds == ["", "colour"]
    with catalog.photos(5)[0].open("rb") as photo:
        found = Mix.of(catalog.backbone).embed(photo, catalog.items.iloc[[5]])
    np.testing.assert_allclose(found, catalog.features[5], atol=0.02)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["backbone=[]"], "names no features"),
        (["backbone=[colour,dinov3]"], "timm model"),
        (["backbone=[ViT-B-32/opnai]"], "ViT-B-32/openai"),
        (["backbone=words"], "have no words"),
        (["+backbone.crop=32"], "needs a single backbone"),
    ],
)
def test_a_wrong_backbone_is_named(shop, words, message):
    with pytest.raises(SystemExit, match=message):
        command("data_prep", "dataset=catalog", f"dataset.dir={shop}", *words)


def test_clip_sees_what_open_clip_sees(tmp_path):
    """On a small model with random weights, in the layout that open_clip publishes."""
    tower = {"layers": 1, "width": 64}
    model = {"embed_dim": 16, "vision_cfg": tower | {"image_size": 32, "patch_size": 16}}
    model["text_cfg"] = tower | {"heads": 1, "vocab_size": 8}
    preprocessing = {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.4, 0.3]}
    config = {"model_cfg": model, "preprocess_cfg": preprocessing}
    (tmp_path / "open_clip_config.json").write_text(json.dumps(config))
    save_file(open_clip.CLIP(**model).state_dict(), tmp_path / "open_clip_model.safetensors")

    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8))
    network, prepare = open_clip.create_model_from_pretrained(f"local-dir:{tmp_path}")
    expected = network.encode_image(prepare(picture)[None])[0].detach()
    found = Mix.of({"parts": [f"local-dir:{tmp_path}"]}).embed(picture, pd.DataFrame())
    assert torch.cosine_similarity(torch.tensor(found), expected, dim=0) > 0.999


def test_clip_tells_the_roles_of_unnamed_categories_and_finds_items_by_words(real_data, tmp_path):
    """With the published weights, on a few real photos whose categories have no telling names."""
    kinds = {"Trousers": "bottom", "Sweater": "top", "Footwear": "footwear"}
    items = pd.read_csv(real_data / "mango/items.csv").query("category in @kinds").groupby("category").head(8)
    items.assign(category=items["category"].str[::-1]).to_csv(tmp_path / "items.csv", index=False)
    (tmp_path / "images").symlink_to(real_data / "mango/images")
    words = [f"dataset.dir={tmp_path}", f"out={tmp_path / 'run'}", "backbone=clip", "logger=none"]
    command("compat_lit.train", "dataset=catalog", *words)
    stylist = Stylist.load(tmp_path / "run")
    assert stylist.rules.slots == {role: [name[::-1]] for name, role in kinds.items()}
    assert set(stylist.search("shoes", top=5)["item_id"]) <= set(
        items.query("category == 'Footwear'")["item_id"]
    )
