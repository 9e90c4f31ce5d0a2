"""A training job, its callbacks and its tracking."""
