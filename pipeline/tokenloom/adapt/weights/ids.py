"""What becomes of the ids that a config names."""

import re
from typing import Any

from tokenloom.adapt.weights.layout import Layout
from tokenloom.adapt.weights.plan import ModelPlan, token_ids
from tokenloom.errors import UserError
from tokenloom.pretrained.config import ConfigEntry


class Renumbering:
    def __init__(self, plan: ModelPlan, layout: Layout) -> None:
        change = layout.change
        old, new = token_ids(plan.tokenizer), token_ids(change.tokenizer)
        self._texts = {index: text for text, index in old.items()}
        self._old_roles = {r: old[t] for r, t in plan.tokenizer.roles.items() if t in old}
        self.roles = {role: new[t] for role, t in change.tokenizer.roles.items() if t in new}
        self.changed_roles = {
            role
            for role, index in self.roles.items()
            if role not in self._old_roles or change.kept.get(index) != self._old_roles[role]
        }
        self._stops = [new[token] for token in change.stop_tokens]
        # These compute with the pad id; the others only need it where they are told to pad.
        self._pads = bool(plan.resolved.get("is_encoder_decoder") or "text_config" in plan.resolved)
        self.notes: dict[str, None] = {}

        # Weakest claim first: an heir to the role, any heir to the row, one that is both, the text.
        shared = sorted(self.roles.keys() & self._old_roles, key=lambda r: (r == "eos_token", r))
        heirs = [(self._old_roles[role], self.roles[role]) for role in shared]
        self._moved = dict(heirs) | layout.tokenless
        self._moved |= {was: now for now, was in sorted(change.kept.items(), reverse=True)}
        self._moved |= {was: now for was, now in heirs if change.kept.get(now) == was}
        self._moved |= {
            was: new[text] for text, was in old.items() if change.kept.get(new.get(text, -1)) == was
        }

    def value(self, entry: ConfigEntry) -> Any:
        """The new value of a key that names tokens."""
        value, role = entry.value, re.sub(r"(_token)?_(id|index)$", "_token", entry.key)
        if isinstance(value, list | tuple):
            return self.stop_ids(entry) if role == "eos_token" else self._list(entry)
        if role in self.changed_roles and (entry.of_text or value is not None):
            return self.roles[role]
        if type(value) is not int or value < 0:
            return value
        if role in self.roles and (value == self._old_roles.get(role) or value not in self._moved):
            return self.roles[role]
        if value in self._moved:
            return self._moved[value]
        if role in ("bos_token", "eos_token") or (role == "pad_token" and not self._pads):
            self.notes[f"{entry.key} is now unset: the new tokenizer has no such token."] = None
            return None
        raise UserError(
            f"The model's {entry.name} is {self._texts.get(value, value)!r}, which the new "
            "tokenizer lacks. Give it that special token."
        )

    def stop_ids(self, entry: ConfigEntry) -> list[int]:
        """The end token, the old stop ids that are still there, and the new ones."""
        before = list(entry.ids())
        kept = [self._moved[index] for index in before if index in self._moved]
        end = self.roles.get("eos_token")
        follows = "eos_token" in self.changed_roles or self._old_roles.get("eos_token") in before
        all_gone = bool(before) and not kept
        if end is not None and end not in kept and (follows or all_gone):
            kept.insert(0, end)
        return list(dict.fromkeys([*kept, *self._stops]))

    def _list(self, entry: ConfigEntry) -> list[Any] | None:
        """An item stays only if all of its tokens do: a part of a banned word is another word."""
        items = []
        for item in entry.value:
            try:
                if entry.key == "forced_decoder_ids":
                    items.append([item[0], self._each(item[1])])
                elif entry.key == "sequence_bias":
                    items.append([self._each(item[0]), item[1]])
                else:
                    items.append(self._each(item))
            except KeyError:
                self.notes[f"{entry.key} lost the entries whose tokens are gone."] = None
        return items if items or not entry.value else None  # generate refuses an empty list

    def _each(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._each(item) for item in value]
        return self._moved[value] if type(value) is int and value >= 0 else value
