"""Keep the credentials that URLs carry out of messages and stored files."""

import re

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s:]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"]*")


def redact(text: str) -> str:
    """Drop `user:password@` from every URL in `text`, and the query that signs a web address."""
    return _QUERY.sub(r"\1", _USER_AND_PASSWORD.sub("", text))
