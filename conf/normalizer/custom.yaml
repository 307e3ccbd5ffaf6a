# The steps that normalizer.steps gives.
name: custom
