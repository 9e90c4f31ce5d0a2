_target_: compat_lit.models.Siamese
name: siamese_frozen
width: 256
backbone: null
training:
  _target_: compat_lit.models.siamese.module.SiameseModule
  steps: 2000
  lr: 0.03
  momentum: 0.9
  batch_size: 256      # triplets
  check_every: 100
  check_triplets: 5000
  patience: 5
