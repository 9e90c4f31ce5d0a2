defaults: [common, accelerator, {dataset: demo}, {backbone: default}, _self_]

hydra:
  help:
    header: Read a data set and extract its features into the cache, without training.
    footer: "\nChoose with GROUP=OPTION:\n$APP_CONFIG_GROUPS"
