defaults: [common, accelerator, sweeps, evaluation, {dataset: null}, {logger: wandb}, _self_]

run: ???
out: null       # by default inside RUN/evaluations/
overwrite: false  # replace files in out that are no earlier results
folds: null     # cross-validate: train again this many times, and test on every outfit once
baseline: null  # another system's suggestions, in the layout of an export

hydra:
  help:
    header: Evaluate a run again, on its own data or on another data set.
    footer: "\nChoose with GROUP=OPTION:\n$APP_CONFIG_GROUPS"
