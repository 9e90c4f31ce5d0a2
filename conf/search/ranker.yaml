# @package _global_
# An Optuna search for the ranker's settings. It maximises the validation score, and asks no test question.
defaults:
  - override /model: ranker
  - override /hydra/sweeper: optuna
  - override /hydra/hydra_logging: default  # which names the best settings at the end

split: valid
refit: false
hydra:
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0
    params:
      model.width: choice(128, 192, 256)
      model.dropout: interval(0.2, 0.7)
      model.training.lr: tag(log, interval(0.001, 0.01))
      model.training.weight_decay: tag(log, interval(0.005, 0.5))
      model.training.hidden: interval(0.1, 0.4)
