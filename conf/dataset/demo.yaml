_target_: data_prep.readers.demo.read
name: demo
origin: synthetic
dir: null        # an empty folder to draw the catalogue into, to see or edit it
items: 768
outfits: 900
features: null
split_seed: 0
holdout: []            # items to test on as a new range: [season=2023], random, or a share
