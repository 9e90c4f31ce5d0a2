_target_: compat_lit.models.Siamese
name: siamese
width: 256
backbone: ${backbone}  # trained end to end
training:
  _target_: compat_lit.models.siamese.module.SiameseModule
  steps: 10000
  lr: 1e-3
  momentum: 0.9
  batch_size: 16       # triplets
  check_every: 250
  check_triplets: 1000
  patience: 8
