protocol: heldout  # or paper, or [heldout,paper]
k: null            # edges of context: a number, all, or a list; by default the protocol's own
split: test        # valid while tuning
