"""The base of the typed views of `tokenizer.json`: its steps, model and added tokens."""

from typing import Any, Self

from tokenloom.runtime.manifest import Json


class JsonView(dict[str, Any]):
    """A JSON object behind typed properties. It is never changed, and keeps unknown fields."""

    # TRANSITION: the dict base, _json as self and __or__ go when no caller indexes a view.
    @property
    def _json(self) -> Json:
        return self

    def __or__(self, other: Any) -> Self:  # type: ignore[override]
        return type(self)({**self, **other})

    def to_json(self) -> Json:
        return dict(self._json)

    def _with(self, **fields: object) -> Self:
        return type(self)({**self._json, **fields})

    def __reduce__(self) -> tuple[type, tuple[Json]]:
        return type(self), (self.to_json(),)  # without what the properties have cached
