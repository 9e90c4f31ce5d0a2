"""Photos to ResNet-50 features, decoding included, beside the authors' loop."""

import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from benchmarks.workloads import mango, settings
from data_prep.catalog import Catalog
from data_prep.features.backbones import Backbone
from data_prep.features.extraction import with_features
from data_prep.features.network import create_model, pretrained_config
from data_prep.readers import demo, folder

PHOTOS = 768


def _catalog(work: Path) -> Catalog:
    catalog = folder.read(mango(work)) if (mango(work) / "images").exists() else demo.read()
    return catalog.keep_items(np.arange(len(catalog)) < PHOTOS)


def ours(work: Path) -> float:
    catalog, backbone = _catalog(work), Backbone(**settings("backbone=resnet50")["backbone"])
    backbone.embed([backbone.load(catalog.photos(0)[0])])
    start = time.perf_counter()
    with_features(catalog, backbone)
    return time.perf_counter() - start


@torch.inference_mode()
def plain(work: Path) -> dict[str, float]:
    catalog, backbone = _catalog(work), Backbone(**settings("backbone=resnet50")["backbone"])
    model, config = create_model(backbone.name, None, True).eval(), pretrained_config(backbone.name)
    steps = [transforms.Resize((256, 256)), transforms.CenterCrop(224), transforms.ToTensor()]
    prepare = transforms.Compose([*steps, transforms.Normalize(config.mean, config.std)])
    start = time.perf_counter()
    theirs = [
        model(prepare(Image.open(catalog.photos(row)[0]).convert("RGB"))[None]) for row in range(len(catalog))
    ]
    seconds = time.perf_counter() - start
    cosines = torch.cosine_similarity(
        torch.cat(theirs), torch.tensor(with_features(catalog, backbone).features)
    )
    return {"seconds": seconds, "mean_cosine": float(cosines.mean()), "least_cosine": float(cosines.min())}
