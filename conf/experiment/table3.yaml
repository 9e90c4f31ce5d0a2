# @package _global_
# Amazon links. Each seed draws a split of its own.
defaults:
  - override /dataset: amazon_men

out: runs/table3
refit: false
protocol: [paper, heldout]
dataset:
  split_seed: ${seed}
hydra:
  sweeper:
    params:
      dataset: amazon_men,amazon_women
      dataset.relation: also_bought,bought_together
      model: paper,ranker
