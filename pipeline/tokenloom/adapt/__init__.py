"""Extend, prune or replace the vocabulary of a pretrained model."""
