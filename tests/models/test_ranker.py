"""The ranker's training."""

import math
import shutil

import numpy as np
import pytest
import torch

from benchmarks.workloads import catalog_of, settings
from compat_lit.graph.context import Context
from compat_lit.models.base import build_module
from compat_lit.models.module import module_of
from compat_lit.models.ranker.examples import OFF_CATEGORY
from tests.support import edit_table, train


def test_the_loss_equals_its_equation_written_out(shop):
    catalog, model = catalog_of(shop), settings("model.width=8", "model.training.batch_size=200")["model"]
    torch.manual_seed(0)
    network = build_module(model, "model.", 16).eval()
    network.fit_preprocessing(catalog)
    torch.nn.init.normal_(network.ranking.correct[-1].weight, std=0.3)  # or the three logits would be equal
    module_type, training = module_of(model["training"])
    module = module_type(network, catalog, training, seed=0)
    context = Context(catalog.split("train"), len(catalog))
    batch = module.make_sampler(context).training_batch(0, 0, 1)
    examples, known = batch.examples, [set(outfit) for outfit in batch.context.outfits]
    cosines, scores, fits = (logits.tolist() for logits in module(batch))
    categories = catalog.codes("category")

    def softplus(x):
        return math.log1p(math.exp(x))

    losses = []
    for block, row in zip(*np.nonzero(examples.real), strict=True):
        items, query = examples.candidates[block], set(examples.queries[block * examples.real.shape[1] + row])
        is_padding = np.pad(~examples.real[block], (0, len(items) - examples.real.shape[1]))
        wrong = [
            c
            for c, item in enumerate(items)
            if item != items[row] and item not in query and not is_padding[c] and query | {item} not in known
        ]
        shares = [
            context.popularity[i] / context.popularity[categories == categories[i]].sum() for i in items
        ]
        draws = np.exp(examples.log_draws[block, 0])
        ranking = []
        for logits in (scores[block][row], cosines[block][row]):
            odds = {c: math.exp(logits[c]) * shares[c] ** 0.3 / draws[c] for c in [row, *wrong]}
            ranking.append(-math.log(odds[row] / sum(odds.values())))
        weights = {c: shares[c] / draws[c] for c in wrong if c < len(items) - OFF_CATEGORY}
        fit = fits[block][row]
        against = sum(weight * softplus(fit[c]) for c, weight in weights.items()) / sum(weights.values())
        losses.append(ranking[0] + 0.5 * (ranking[1] + softplus(-fit[row]) + against))
    assert len(losses) > 100 and module.loss(batch).item() == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.parametrize("links", [False, True])
def test_the_weights_do_not_change_when_the_test_outfits_do(shop, tmp_path, links):
    def weights(name, changed_split):
        def with_splits(table):
            number = table["outfit_id"].str[1:].astype(int)
            table = table.assign(split=np.select([number < 160, number < 200], ["train", "valid"], "test"))
            moved = table["item_id"].str.replace("red-0", "blue-0")
            table = table.assign(item_id=table["item_id"].mask(table["split"] == changed_split, moved))
            if links:
                table = table.merge(table, on=["outfit_id", "split"]).query("item_id_x < item_id_y")
            return table.rename(columns={"item_id_x": "item_a", "item_id_y": "item_b"})

        folder = shutil.copytree(shop, tmp_path / name, ignore=shutil.ignore_patterns("images"))
        edit_table(folder / "outfits.csv", with_splits)
        if links:
            (folder / "outfits.csv").rename(folder / "links.csv")
        run = train(folder, folder / "run", "trainer.max_steps=5", "model.width=8", "k=0")
        return (run / "state-1/weights.safetensors").read_bytes()

    assert weights("other test", "test") == weights("plain", None) != weights("other train", "train")
