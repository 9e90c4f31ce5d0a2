defaults: [common, _self_]

sweep: ???     # a sweep's folder, or a list of folders
compare: null  # two labels or baselines: [ranker,paper]
out: null      # by default the first folder
overwrite: false  # replace files in out that are no earlier summary

hydra:
  help:
    header: Gather a sweep into tables and figures, beside the published results.
