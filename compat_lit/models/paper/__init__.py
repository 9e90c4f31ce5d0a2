"""The graph auto-encoder of Cucurull et al. (2019)."""
