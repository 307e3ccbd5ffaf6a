"""The base of the typed views of `tokenizer.json`: its steps, model and added tokens."""

from typing import Self

from tokenloom.runtime.manifest import Json


class JsonView:
    """A JSON object behind typed properties. It is never changed, and keeps unknown fields."""

    def __init__(self, contents: Json) -> None:
        self._json = contents

    def to_json(self) -> Json:
        return dict(self._json)

    def _with(self, **fields: object) -> Self:
        return type(self)({**self._json, **fields})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JsonView) and self._json == other._json

    def __repr__(self) -> str:
        return repr(self._json)  # it feeds the digests by which a stopped run is recognized

    def __reduce__(self) -> tuple[type, tuple[Json]]:
        return type(self), (self._json,)  # without what the properties have cached
