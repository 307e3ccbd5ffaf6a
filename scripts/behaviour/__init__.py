"""Runs the same cases with two checkouts of tokenloom, through its public surface only."""
