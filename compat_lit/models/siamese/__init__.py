"""The paper's baseline: one network for both photos and a learned metric, with no context."""
