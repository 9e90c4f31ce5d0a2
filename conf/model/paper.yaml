_target_: compat_lit.models.PaperModel
name: paper
hidden: [350, 350, 350]
depth: 1             # S of equation 2
dropout: 0.5
norm_eps: 1e-3
norm_momentum: 0.01
context: true        # false trains and tests without edges: the dagger rows of Table 4
layer:
  _target_: compat_lit.models.GraphConv
training:
  _target_: compat_lit.models.paper.module.PaperModule
  steps: 4000
  lr: 1e-3
  weight_decay: 0.0
  node_drop: 0.15
  edge_drop: 0.15
  check_every: 20    # steps
  patience: 15       # checks
  batch_size: null   # pairs a step, with sampled neighbours; null is full batch
  fanout: 10
