_target_: compat_lit.models.SetTransformer
name: transformer
components: 256    # principal components of the features
width: 128
layers: 2
heads: 4
dropout: 0.1
training:
  _target_: compat_lit.models.transformer.module.TransformerModule
  steps: 1000
  lr: 3e-3
  weight_decay: 0.05
  batch_size: 1024   # hidden items a step
  shortened: 0.2     # share of the queries cut to a random length
  popularity: 0.7    # how much of an item's popularity counts in its score
  check_every: 100
  patience: 4
