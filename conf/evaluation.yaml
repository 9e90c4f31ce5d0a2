protocol: heldout  # or paper, or [heldout,paper]
k: null            # edges of context: a number, all, or a list; by default the protocol's own
cutoffs: [10]      # of recall and NDCG; the first is the headline
split: test        # valid while tuning
