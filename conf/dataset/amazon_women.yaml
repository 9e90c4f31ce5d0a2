_target_: data_prep.readers.amazon.read
dir: data/amazon
department: Women
relation: also_bought  # or bought_together
download: false        # fetch missing files into dir
mirror: null           # another address that serves the same file names
split_seed: 0
name: null
origin: null
features: null         # an .npz with item_id and features, in place of Amazon's own
skip_bad_photos: true
match: []
variants: [original]
holdout: []            # items to test on as a new range: [season=2023], random, or a share
