_target_: compat_lit.models.Ranker
name: ranker
components: 256    # principal components of the features; half as many of each, if there are several sources
centre: true       # take off the mean of the item's category and season
prior: true        # start from resemblance, popularity and the known outfits' votes
width: 192
layers: 2
lookalikes: 16
attributes: true   # embed the other columns of items.csv, as well as the category
clues: true        # correct the cosine by walks through the known outfits
dropout: 0.5
layer:
  _target_: compat_lit.models.RankerLayer
training:
  _target_: compat_lit.models.ranker.module.RankerModule
  steps: auto
  lr: 3e-3
  weight_decay: 0.05
  batch_size: 2048         # hidden items a step
  hidden: 0.2              # share of the outfits kept out of a step's context
  isolated: 0.05           # share of the items that pose as new
  shortened: 0.2           # share of the queries cut to a random length
  popularity: 0.5          # how much of an item's popularity counts in its score
  sample_neighbours: auto  # on past 1.5 million edges
  fanout: 10
  patience: 4              # checks without progress before training stops
  least_gain: 0.005        # in the validation score, that counts as progress: about its standard error
