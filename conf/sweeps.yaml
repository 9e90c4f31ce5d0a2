# Under -m, each job gets a folder of its own inside `out`.
hydra:
  sweep:
    dir: ${either:${out},runs/sweep-${oc.env:COMPAT_LIT_LAUNCH,0}}
    subdir: .
