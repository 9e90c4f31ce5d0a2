defaults: [common, accelerator, _self_]

run: ???
looks: []         # numbers of known looks; by default 10, 30, 100, 300 and so on, up to all
cutoffs: [10]
split: test       # valid while tuning
out: null         # by default inside RUN/evaluations/
overwrite: false  # replace files in out that are no earlier curve

hydra:
  help:
    header: Train a run's model again on fewer of its looks, to see what more of them would buy.
