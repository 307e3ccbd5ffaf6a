# count takes the keys of train, so that one file serves both.
defaults:
  - train
  - _self_
