"""Search for the shares at which translations of one text take the same number of tokens.

Each round trains with some shares and counts tokens. A text's tokens fall about as a power of its
group's share, so the next shares are those that would bring all languages to one level, as far as
the ceilings let them. Nothing here knows the method.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

_MOST_ROUNDS = 10
# A group without a translation gains less, since the small languages crowd it as they grow.
_USUAL_POWER, _UNTRANSLATED_POWER, _POWERS = 0.16, 0.07, (0.05, 0.4)
_TELLING_STEP = 1.3  # a smaller change of share says too little about the power
_LARGEST_STEP = 12.0
_LEAST_SHARE = 1e-3  # of the plain one
_MARGIN = 0.003  # below a ceiling, since no round lands just where it aims
_WORTHWHILE_GINI, _PATIENCE = 0.003, 3
_HARM, _BACK_OFF = 1.05, 0.75


def gini(costs: Sequence[float]) -> float:
    return float(np.abs(np.subtract.outer(costs, costs)).sum() / (2 * len(costs) * sum(costs)))


@dataclass(frozen=True)
class Round:
    shares: Mapping[str, float]
    parallel: Mapping[str, int]
    """The tokens of each translation."""
    own: Mapping[str, int]
    """The tokens of a sample of each group's own text."""
    held_out: Mapping[str, int] = field(default_factory=dict)
    """The same of text that training has not seen, which is less, and which not all groups have."""

    @property
    def gini(self) -> float:
        return gini(list(self.parallel.values()))


@dataclass
class Search:
    """The first of `rounds` has the plain mix. The `fixed` groups keep their shares of it."""

    max_cost: float | None
    fixed: Collection[str] = ()
    rounds: list[Round] = field(default_factory=list)

    @property
    def best(self) -> Round:
        return min(filter(self.allows, self.rounds), key=lambda each: each.gini)

    def allows(self, tried: Round) -> bool:
        return all(self.cost(tried, group) <= self._ceiling(group) for group in self._free)

    def cost(self, tried: Round, group: str) -> float:
        """Its tokens over those of the plain mix, on whichever of its texts has fared worse."""
        plain = self.rounds[0]
        return max(
            getattr(tried, text)[group] / getattr(plain, text)[group] for text in self._texts(group)
        )

    def next_shares(self) -> dict[str, float] | None:
        """None once another round is not worth its time."""
        last = next(
            each
            for each in reversed(self.rounds)
            if not any(self._is_harmed(each, group) for group in each.parallel)
        )
        shares, _ = self._step(last)
        expected = gini(
            [
                tokens * (shares[group] / last.shares[group]) ** -self._power(group, "parallel")
                for group, tokens in last.parallel.items()
            ]
        )
        worthwhile = min(_WORTHWHILE_GINI, self.rounds[0].gini / 10)
        earlier = [each.gini for each in self.rounds[1:-_PATIENCE] if self.allows(each)]
        gains = [self.best.gini - expected, min(earlier, default=1) - self.best.gini]
        new = all(shares != each.shares for each in self.rounds)
        going = new and len(self.rounds) < _MOST_ROUNDS and min(gains) > worthwhile
        return shares if going else None

    def held_back(self) -> list[str]:
        """The languages that would get dearer still, but for `max_cost`."""
        return [group for group in self._step(self.best)[1] if group in self.best.parallel]

    @property
    def _free(self) -> list[str]:
        shares = self.rounds[0].shares
        return [group for group in shares if shares[group] and group not in self.fixed]

    def _texts(self, group: str) -> list[str]:
        texts = "own", "held_out", "parallel"
        return [text for text in texts if group in getattr(self.rounds[0], text)]

    def _ceiling(self, group: str) -> float:
        if group not in self.rounds[0].parallel:
            return 1.0
        return math.inf if self.max_cost is None else 1 + self.max_cost

    def _power(self, group: str, text: str) -> float:
        """By which its tokens fall with its share, from the last two rounds that differ enough."""
        last = self.rounds[-1]
        for earlier in reversed(self.rounds):
            step = math.log(last.shares[group] / earlier.shares[group])
            if abs(step) > math.log(_TELLING_STEP):
                fall = math.log(getattr(earlier, text)[group] / getattr(last, text)[group])
                if fall / step >= 0:
                    return float(np.clip(fall / step, *_POWERS))
                break
        return _USUAL_POWER if group in last.parallel else _UNTRANSLATED_POWER

    def _is_harmed(self, tried: Round, group: str) -> bool:
        """A small group that is scaled too far is learned by heart, and new text gets dearer."""
        share, tokens = tried.shares[group], tried.parallel[group]
        return share > 2 * self.rounds[0].shares[group] and any(
            each.shares[group] <= share and each.parallel[group] * _HARM < tokens
            for each in self.rounds
        )

    def _most(self, group: str) -> float:
        harmful = [each.shares[group] for each in self.rounds if self._is_harmed(each, group)]
        return _BACK_OFF * min(harmful, default=math.inf)

    def _step(self, start: Round) -> tuple[dict[str, float], list[str]]:
        """The shares to try after `start`, and the groups whose ceilings decided theirs."""
        plain, free = self.rounds[0], self._free

        def share_for(group: str, text: str, tokens: float) -> float:
            step = (getattr(start, text)[group] / tokens) ** (1 / self._power(group, text))
            return start.shares[group] * min(max(step, 1 / _LARGEST_STEP), _LARGEST_STEP)

        least = {group: _LEAST_SHARE * plain.shares[group] for group in free}
        bounded = [group for group in free if self._ceiling(group) < math.inf]
        for group in bounded:
            misses = sum(self.cost(each, group) > self._ceiling(group) for each in self.rounds[2:])
            margin = _MARGIN * 2**misses
            for text in self._texts(group):
                aim = getattr(plain, text)[group] * (self._ceiling(group) - margin)
                least[group] = max(least[group], share_for(group, text, aim))
        most = {group: self._most(group) for group in free if group in plain.parallel}

        def at_level(tokens: float) -> dict[str, float]:
            even = {g: min(share_for(g, "parallel", tokens), most[g]) for g in most}
            return {group: max(least[group], even.get(group, 0)) for group in free}

        room = sum(plain.shares[group] for group in free)
        low, high = min(start.parallel.values()) / 4, max(start.parallel.values()) * 4.0
        for _ in range(40):
            level = (low + high) / 2
            low, high = (level, high) if sum(at_level(level).values()) > room else (low, level)
        wanted = at_level(high)
        scale = room / (sum(wanted.values()) or 1)
        # Rounded, so that config.yaml is readable and no machine's last digit counts.
        shares = {group: float(f"{share * scale:.4g}") for group, share in wanted.items()}
        return {**plain.shares, **shares}, [g for g in bounded if wanted[g] == least[g]]
