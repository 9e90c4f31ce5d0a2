"""Studies that collect triplet judgments from raters."""
