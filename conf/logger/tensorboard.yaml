_target_: pytorch_lightning.loggers.TensorBoardLogger
name: tensorboard  # the folder in the run
default_hp_metric: false
