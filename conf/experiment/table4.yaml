# @package _global_
# Amazon links, trained on one department and tested on both.
defaults:
  - override /dataset: amazon_men

out: runs/table4
refit: false
protocol: [paper, heldout]
transfer: [amazon_men, amazon_women]
dataset:
  split_seed: ${seed}
hydra:
  sweeper:
    params:
      dataset: amazon_men,amazon_women
      dataset.relation: also_bought,bought_together
      model: paper,paper_no_context
