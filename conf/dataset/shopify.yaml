_target_: data_prep.readers.shopify.read
dir: ???               # holds products_export*.csv and, if you have them, outfits.csv and orders_export*.csv
name: null             # in results; the folder's name by default
features: null         # an .npz with item_id and features, in place of photos
columns: {}            # our column names to yours, or further attributes: dataset.columns.season=NAME
match: []              # attributes that generated wrong answers share with the right one
split_seed: 0
skip_bad_photos: false
holdout: []            # items to test on as a new range: [season=2023], random, or a share
