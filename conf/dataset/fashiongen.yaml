_target_: data_prep.readers.fashiongen.read
dir: data/fashiongen
links: null            # a table of item_a,item_b; links.csv in dir by default
split_seed: 0
name: null
origin: null
features: null         # an .npz with item_id and features, in place of photos
backbone: [resnet50]   # the paper's, unless backbone= names another
skip_bad_photos: true
match: [gender]
variants: [original]
holdout: []            # items to test on as a new range: [season=2023], random, or a share
