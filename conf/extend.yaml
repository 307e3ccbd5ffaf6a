# The base's own template stays unless another is chosen.
defaults:
  - chat: base
  - _self_
