_target_: data_prep.readers.polyvore.read
dir: data/polyvore
download: false        # fetch the outfits and questions into dir; the photos are on Kaggle
mirror: null           # another address that serves the same file names
name: null
origin: null
features: null         # an .npz with item_id and features, in place of photos
backbone: [resnet50]   # the paper's, unless backbone= names another
skip_bad_photos: true
match: []
variants: [original, resampled, subset, resampled_subset]
holdout: []            # items to test on as a new range: [season=2023], random, or a share
