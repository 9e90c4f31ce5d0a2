defaults:
  - siamese_frozen
  - _self_
  - override /backbone@_global_.backbone: resnet50

name: siamese
backbone: ${backbone}  # trained end to end
training:
  steps: 10000
  lr: 1e-3
  batch_size: 16
  check_every: 250
  check_triplets: 1000
  patience: 8
