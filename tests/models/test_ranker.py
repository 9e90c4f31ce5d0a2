"""The ranker's training."""

import math
import shutil

import numpy as np
import pytest
import torch

from benchmarks.workloads import catalog_of, settings
from compat_lit import Stylist
from compat_lit.graph.context import Context
from compat_lit.models.base import build_module
from compat_lit.models.module import module_of
from compat_lit.models.ranker.examples import OFF_CATEGORY, ExampleMaker
from compat_lit.models.ranker.objective import mean_reciprocal_rank
from compat_lit.models.ranker.trust import usual_trust
from compat_lit.run import Run
from data_prep.catalog import Catalog, item_table
from data_prep.groups import Groups
from tests.support import edit_table, train, write_contrast_shop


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
            odds = {c: math.exp(logits[c]) * shares[c] ** 0.5 / draws[c] for c in [row, *wrong]}
            ranking.append(-math.log(odds[row] / sum(odds.values())))
        weights = {c: shares[c] / draws[c] for c in wrong if c < len(items) - OFF_CATEGORY}
        fit = fits[block][row]
        against = sum(weight * softplus(fit[c]) for c, weight in weights.items()) / sum(weights.values())
        losses.append(ranking[0] + 0.5 * (ranking[1] + softplus(-fit[row]) + against))
    assert len(losses) > 100 and module.loss(batch).item() == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.parametrize("links", [False, True])
def test_the_tested_weights_ignore_the_test_outfits_and_the_served_ones_do_not(shop, tmp_path, links):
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
        return [(run / f"state-1/{kind}weights.safetensors").read_bytes() for kind in ("tested-", "")]

    other_test, plain, other_train = weights("a", "test"), weights("b", None), weights("c", "train")
    assert other_test[0] == plain[0] != other_train[0]
    assert other_test[1] != plain[1]


def test_without_a_refit_the_results_are_the_same_and_the_tested_model_is_served(shop, tmp_path):
    quick = ["trainer.max_steps=10", "model.width=8"]
    refitted, plain = train(shop, tmp_path / "a", *quick), train(shop, tmp_path / "b", *quick, "refit=false")
    assert (refitted / "results.csv").read_text() == (plain / "results.csv").read_text()
    tested, served = Run.load(refitted).as_tested().model.state_dict(), Run.load(plain).model.state_dict()
    torch.testing.assert_close(tested, served, rtol=0, atol=0)


def test_a_new_candidate_stands_for_the_unused_items_of_its_category(shop):
    catalog = catalog_of(shop)
    popularity = Context(catalog.split("train"), len(catalog)).popularity
    in_context = np.where(catalog.ids.isin(["red-0-3", "blue-0-4"]), 0, popularity)
    stand_ins = np.exp(ExampleMaker(popularity, catalog).log_stand_ins(in_context))
    # Each colour has one top that is in no outfit.
    assert stand_ins[catalog.ids.get_indexer(["red-0-3", "blue-0-4", "red-0-4"])] == pytest.approx([3, 3, 1])


def test_the_correction_is_trusted_more_where_looking_alike_misleads(tmp_path):
    run = Run.load(train(write_contrast_shop(tmp_path / "shop"), tmp_path / "run", "k=0"))
    assert run.model.ranking.trust[1] > usual_trust(len(run.catalog.split("train"))) + 0.2
    assert Stylist(run).complete("red-0-3", "Footwear", top=3)["item_id"].str.startswith("red").all()


def test_the_validation_score_rises_when_a_model_learns_popularity():
    rng, items = np.random.default_rng(0), 4000
    outfits = Groups.from_matrix((rng.random((20_000, 2)) ** 4 * items).astype(int))
    catalog = Catalog("", item_table({"item_id": np.arange(items), "category": "all"}))
    popularity = np.bincount(outfits.members, minlength=items)
    examples = ExampleMaker(popularity, catalog).make(outfits, 16_384, 0, rng)

    is_answer = np.eye(*examples.barred.shape[1:])
    evidence = 2 * (2 * is_answer + rng.standard_normal(examples.barred.shape))  # as a log-likelihood ratio
    with_popularity = evidence + 0.5 * np.log(popularity[examples.candidates])[:, None]
    before, after = (mean_reciprocal_rank(torch.tensor(own), examples) for own in (evidence, with_popularity))
    assert after > before + 0.01
