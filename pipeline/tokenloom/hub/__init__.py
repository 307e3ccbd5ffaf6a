"""Publish a folder to the Hub, as one verified commit.

`upload.py` stages the files, `changes.py` works out what a repository needs, `destination.py` finds
where that goes, and `publisher.py` commits it.
"""
