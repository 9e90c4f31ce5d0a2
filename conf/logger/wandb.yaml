# Other arguments of wandb.init can be added with +, as in +logger.notes=TEXT.
_target_: pytorch_lightning.loggers.WandbLogger
mode: ${oc.env:WANDB_MODE,offline}
project: compat-lit
entity: null
group: null  # by default the sweep's folder name
tags: []
