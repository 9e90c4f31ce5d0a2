"""Lightning's settings, callbacks and loggers, and Hydra's sweeper, as a researcher expects them."""

import json
import logging

import pandas as pd
import pytest
import safetensors.torch
import torch
import yaml
from pytorch_lightning import Callback

from compat_lit.models.paper.module import PaperModule
from compat_lit.models.ranker.sampler import RankerSampler
from tests.support import train

SMALL = {
    "ranker": ["model.width=8"],
    "paper": ["model=paper", "model.hidden=[8]"],
    "siamese": ["model=siamese_frozen"],
    "transformer": ["model=transformer", "model.width=8"],
}


def history(run):
    return json.loads((run / "run.json").read_text())["history"]


def weights(run):
    return safetensors.torch.load_file(run / "state-1/weights.safetensors")


@pytest.mark.parametrize("model", SMALL)
def test_clipping_and_half_weights_work(shop, tmp_path, model):
    def trained(*words):
        return weights(
            train(shop, tmp_path / str(len(words)), *SMALL[model], "trainer.max_steps=3", "k=0", *words)
        )

    plain = trained("trainer.precision=bf16-mixed")
    clipped = trained("trainer.precision=bf16-mixed", "+trainer.gradient_clip_val=1e-9")
    assert any(not torch.allclose(plain[name], clipped[name], atol=1e-4) for name in plain)
    half = trained("trainer.precision=bf16-true", "+trainer.gradient_clip_val=1", "seed=0")
    rounded = {name for name, value in half.items() if value.equal(value.bfloat16().to(value.dtype))}
    assert rounded & {"projection", "pairs.omega", "query.weight"} and half["scaler.mean"].equal(
        plain["scaler.mean"]
    )


def test_accumulated_batches_are_all_different(shop, tmp_path, monkeypatch):
    numbers, batch = [], RankerSampler.training_batch
    monkeypatch.setattr(
        RankerSampler, "training_batch", lambda s, n, *r: numbers.append(n) or batch(s, n, *r)
    )
    words = ["model.width=8", "trainer.max_steps=25", "+trainer.accumulate_grad_batches=2", "refit=false"]
    run = train(shop, tmp_path, *words)
    assert numbers == list(range(50)) and [check["step"] for check in history(run)] == [10, 20, 25]


class Scripted(PaperModule):
    """Its validation scores are given, and its decoder's bias names the step."""

    def validation_step(self, task):
        self.network.pairs.bias.data.fill_(self.global_step)
        self.record("valid/score", torch.tensor([0.5, 0.8, 0.6, 0.7, 0.9, 0.9][self.global_step - 1]))


class Crash(Callback):
    due = False

    def on_train_end(self, trainer, module):
        if Crash.due:
            Crash.due = False
            raise KeyboardInterrupt


def test_training_stops_early_and_keeps_the_best_weights_even_if_resumed(shop, tmp_path):
    words = [*SMALL["paper"], "model.training.check_every=1", "model.training.patience=2", "k=0"]
    words += [f"model.training._target_={__name__}.Scripted", f"+callbacks.crash._target_={__name__}.Crash"]
    unbroken = train(shop, tmp_path / "unbroken", *words)
    Crash.due = True
    with pytest.raises(SystemExit):
        train(shop, tmp_path / "resumed", *words)
    for run in (unbroken, train(shop, tmp_path / "resumed", *words)):
        assert len(history(run)) == 4 and weights(run)["pairs.bias"] == 2


def test_lightnings_callbacks_reach_the_csv_logger(shop, tmp_path):
    added = {"lr": "LearningRateMonitor", "mine": "ModelCheckpoint"}
    words = [f"+callbacks.{name}._target_=pytorch_lightning.callbacks.{kind}" for name, kind in added.items()]
    run = train(shop, tmp_path, "trainer.max_steps=2", "logger=csv", *words)
    logged = pd.read_csv(run / "csv/version_0/metrics.csv")
    assert {"train/loss", "valid/score", "lr-AdamW/pg1", "heldout/fitb/original/accuracy/k=all"} <= set(
        logged
    )
    assert list(run.glob("csv/version_0/checkpoints/*.ckpt"))


def test_tensorboard(shop, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train(shop, tmp_path, "trainer.max_steps=2", "logger=tensorboard")
    (event,) = EventAccumulator(str(run / "tensorboard/version_0")).Reload().Scalars("valid/score")
    assert event.value == pytest.approx(history(run)[0]["valid"])


@pytest.mark.parametrize(
    "word", ["+trainer.fast_dev_run=true", "+trainer.limit_val_batches=0", "~callbacks.best"]
)
def test_a_training_without_best_weights_keeps_its_last(shop, tmp_path, word):
    assert "projection" in weights(train(shop, tmp_path, "trainer.max_steps=2", "k=0", word))


def test_a_search_maximises_the_validation_score_and_asks_no_test_question(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])  # Hydra sets up its own
    words = ["-m", "search=ranker", "hydra.sweeper.n_trials=3", "trainer.max_steps=10"]
    sweep = train(shop, tmp_path, *words)
    scores = [history(path.parent)[0]["valid"] for path in sweep.glob("*/run.json")]
    found = yaml.safe_load((sweep / "optimization_results.yaml").read_text())
    assert len(set(scores)) == 3 and found["best_value"] == max(scores)
    assert all(set(pd.read_csv(path)["split"]) == {"valid"} for path in sweep.glob("*/details.csv"))
    with pytest.raises(SystemExit, match="must not see the test split"):
        train(shop, tmp_path, *words, "split=test")
