_target_: data_prep.readers.folder.read
dir: ???               # holds items.csv, images/, and outfits.csv or links.csv
name: null             # in results; the folder's name by default
features: null         # an .npz with item_id and features, in place of photos
columns: {}            # our column names to yours: dataset.columns.item_id=SKU
match: []              # attributes that generated wrong answers share with the right one
split_seed: 0
skip_bad_photos: false
holdout: []            # items to test on as a new range: [season=2023], random, or a share
