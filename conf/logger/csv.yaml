_target_: pytorch_lightning.loggers.CSVLogger
name: csv  # the folder in the run
