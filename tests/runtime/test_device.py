"""One setting chooses the device, and everything works on one that is not the CPU."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from compat_lit import InputError, Stylist
from data_prep.runtime import device
from tests.support import command, train


@pytest.fixture
def broken_card(monkeypatch):
    """Listed, but with no driver that works."""
    if torch.cuda.is_available():
        pytest.skip("this machine's card is real")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


def test_auto_takes_only_a_card_that_works(broken_card, shop_run, shop, capsys):
    assert len(Stylist.load(shop_run).complete([shop / "images/red-0-0.png"], top=3)) == 3
    assert "The GPU does not work" in capsys.readouterr().err
    with pytest.raises(InputError, match="accelerator=cuda does not work"):
        Stylist.load(shop_run, accelerator="cuda")


@pytest.mark.parametrize("setting", ["accelerator=cpu", "trainer.accelerator=cpu"])
def test_the_cpu_when_asked_for_is_all_that_is_tried(shop, tmp_path, monkeypatch, setting):
    monkeypatch.setenv("COMPAT_LIT_CACHE", str(tmp_path / "cache"))
    asked, choose = [], device.choose_device
    for module in [module for module in sys.modules.values() if vars(module).get("choose_device") is choose]:
        monkeypatch.setattr(module, "choose_device", lambda name: asked.append(name) or choose(name))
    run = train(shop, tmp_path / "run", setting, "trainer.max_steps=1", photos=True)
    for name, word in (("evaluate", "logger=none"), ("recommend", f"outfit=[{shop}/images/red-0-0.png]")):
        command(f"compat_lit.{name}", f"run={run}", "accelerator=cpu", word)
    assert set(asked) == {"cpu"}


def test_lightning_does_not_choose_for_itself(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("pytorch_lightning.accelerators.MPSAccelerator.is_available", lambda: True)
    assert (train(shop, tmp_path, "trainer.max_steps=1", "k=0") / "run.json").exists()


def test_everything_works_on_another_device(shop, tmp_path):
    """In a process of its own, since a device cannot be taken out of torch again."""
    script = f"from {__name__} import use_the_stand_in; use_the_stand_in({str(shop)!r}, {str(tmp_path)!r})"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]


def use_the_stand_in(shop, work):
    from pathlib import Path

    from tests import stand_in_device

    shop, there = Path(shop), torch.ones(2, device="standin")
    for refused in (there.numpy, lambda: there + torch.ones(2)):
        with pytest.raises((RuntimeError, TypeError)):
            refused()
    quick = ["accelerator=standin", "trainer.max_steps=3", "k=[0,all]"]
    paper = ["model=paper", "model.hidden=[8]"]
    for number, words in enumerate(
        [
            ["model.width=8"],
            [
                "model.width=8",
                "model.training.sample_neighbours=true",
                "model.layer._target_=dgl.nn.SAGEConv",
            ],
            [*paper, "model.training.batch_size=64"],
            ["model=siamese", "model.training.check_triplets=16"],
            ["model=transformer", "model.width=8"],
            paper,
        ]
    ):
        run = train(shop, Path(work, str(number)), *quick, *words, photos=True)
        outfit, own = ["red-0-3", shop / "images/red-1-7.png"], [["red-0-3", "red-2-7"]]
        answers = []
        for accelerator in ("standin", "cpu"):
            stand_in_device.calls.clear()
            stylist = Stylist.load(run, accelerator).add([{"item_id": "new", "photo": outfit[1]}])
            scores = stylist.complete(outfit, "Footwear", top=3, context=own)["score"]
            answers.append([*scores, stylist.explain(outfit).score, stylist.embeddings().iloc[0, 0]])
            assert bool(stand_in_device.calls) == (accelerator == "standin")
        np.testing.assert_allclose(*answers, atol=0.1)  # the CPU embeds photos in bf16

    def graph_uploads(steps):
        stand_in_device.uploads.clear()
        train(shop, Path(work, f"steps-{steps}"), *quick, *paper, f"trainer.max_steps={steps}", "k=0")
        return stand_in_device.uploads.count(torch.int8)  # only edge distances are

    assert 0 < graph_uploads(2) == graph_uploads(6)
