_target_: data_prep.readers.polyvore_outfits.read
dir: data/polyvore_outfits
split: nondisjoint     # or disjoint
name: null
origin: null
features: null         # an .npz with item_id and features, in place of photos
backbone: [resnet50]   # the paper's, unless backbone= names another
skip_bad_photos: true
match: []
variants: [original]
holdout: []            # items to test on as a new range: [season=2023], random, or a share
