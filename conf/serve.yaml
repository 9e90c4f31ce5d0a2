defaults: [common, accelerator, _self_]

run: ???
host: 127.0.0.1  # there is no login: any other address lets in all who can reach it
port: 8000       # 0 takes any free port

hydra:
  help:
    header: "Serve a run: the stylist's page at /, and a JSON API that /openapi.json describes."
