_target_: data_prep.readers.mango.read
dir: data/mango
download: false        # fetch missing files into dir
mirror: null           # another address that serves the same file names
split_seed: 0
name: null
origin: null
features: null         # an .npz with item_id and features, in place of photos
skip_bad_photos: true
match: [season]
variants: [original]
holdout: []            # items to test on as a new range: [season=2023], random, or a share
