# @package _global_
# Fashion-Gen, on the user's links.
defaults:
  - override /dataset: fashiongen
  - override /backbone: resnet50

out: runs/table2
refit: false
protocol: [paper, heldout]
k: [0, 3, 15, 30, all]
hydra:
  sweeper:
    params:
      model: paper,siamese_frozen,ranker
