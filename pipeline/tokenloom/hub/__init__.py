"""Publish a folder to the Hub, as one verified commit.

`upload.py` stages the files, `changes.py` finds what a repository needs, `publisher.py` commits.
"""
