# @package _global_
# Maryland Polyvore: FITB and compatibility, original, resampled and subset.
defaults:
  - override /dataset: polyvore
  - override /backbone: resnet50

out: runs/table1
refit: false
protocol: [paper, heldout]
hydra:
  sweeper:
    params:
      model: paper,siamese_frozen,ranker
