defaults: [common, accelerator, _self_]

run: ???
dataset:  # what is left unset stays as the run has it
  dir: null
  features: null
  columns: {}
  skip_bad_photos: null
dry_run: false  # only say what would change
force: false    # go ahead although much would be lost
undo: false     # go back to before the last update

hydra:
  help:
    header: Bring a run in line with its catalogue folder, without training again.
