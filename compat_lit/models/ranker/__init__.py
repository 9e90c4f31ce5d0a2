"""The default model. docs/model.md describes it."""
