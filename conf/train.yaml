defaults:
  - common
  - accelerator
  - sweeps
  - evaluation
  - dataset: demo
  - model: ranker
  - backbone: resnet50
  - trainer: default
  - callbacks: default
  - logger: wandb
  - _self_
  - experiment: null
  - search: null

out: null         # the run folder; by default a free one under runs/
overwrite: false
seed: 0
label: null       # in results; by default the model and the overrides
transfer: []      # further data sets to test on

hydra:
  help:
    header: Prepare a data set, train a model on it, evaluate it and write a run folder.
    footer: "\nChoose with GROUP=OPTION:\n$APP_CONFIG_GROUPS"
