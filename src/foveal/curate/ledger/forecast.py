"""How much the agent is likely to need a name, a passage or a command before the next cut.

A worth is an expected number of calls that would go without. Each is a product of a few factors, rounded from a
Poisson fit to what recorded agents went on to quote. They say what one would guess: agents come back to what they
used themselves, to what is recent, to the files they are working on, and to the short answer more than the long one.
"""

from collections import Counter
from collections.abc import Sequence

from foveal.curate.exhibits import Exhibit
from foveal.curate.passages import file_name

K = dict(name=.005, passage=.0035, command=.06, page=12, pexp=1.7, nage=6, heat=6, touch=1.5, used=6, crowd=.3, path=2, defn=1.5, req=.15, own=2, spread=.3, uage=40,cage=.6, nexp=1,done=.7,top=1.5,runs=4,floor=.6)
_STATEMENT = 0.02
_PASSAGE_CHARACTERS = 250
_WARMEST = 0.5
_PASSAGE_KINDS = {
    ("call", "runs"): 4.0,
    ("call", "changes"): 2.0,
    ("result", "changes"): 1.6,
    ("result", "reads"): 1.0,
    ("result", "asks"): 1.0,
    ("result", "runs"): 0.5,
}
_OTHER_PASSAGE = 0.3
_COMMAND_KINDS = {"runs": 1.0, "changes": 0.6, "reads": 0.2}


class Forecast:
    def __init__(self, exhibits: Sequence[Exhibit], requests: Sequence[Exhibit], now: int) -> None:
        """From what the agent and the user did in `exhibits`, and the `requests` that the agent is working on."""
        self._now = now
        self.last_used: dict[str, Exhibit] = {}
        self._uses: Counter[str] = Counter()
        self._last_touched: dict[str, int] = {}
        self._asked_for = frozenset().union(*(request.names for request in requests))
        self._request_turn = max((request.turn for request in requests), default=0)
        self._users_names = set(self._asked_for)
        for exhibit in exhibits:
            if exhibit.kind in ("call", "reply", "user"):
                self.last_used.update(dict.fromkeys(exhibit.names, exhibit))
                self._last_touched.update(dict.fromkeys(exhibit.files_named, exhibit.turn))
            if exhibit.kind == "call":
                self._uses.update(exhibit.names)
            elif exhibit.kind == "user":
                self._users_names.update(exhibit.names)
        self._heat = dict.fromkeys(self._asked_for, K["req"])
        for name, user in self.last_used.items():
            self._heat[name] = self._heat.get(name, 0) + 1 / (1 + now - user.turn)

    def names(self, exhibits: Sequence[Exhibit], least: float) -> dict[str, float]:
        """The worth of each name by where it last appeared. Most of those worth less than `least` are left out."""
        worths: dict[str, float] = {}
        for exhibit in exhibits:
            worth = self.name_in(exhibit)
            worths.update(dict.fromkeys(exhibit.names if worth >= least else exhibit.names & worths.keys() | exhibit.names & self.last_used.keys(), worth))
            worths.update(dict.fromkeys(exhibit.definitions, K["defn"] * worth))
            worths.update(dict.fromkeys(exhibit.paths, K["path"] * worth))
            worths.update(dict.fromkeys(exhibit.serials - self.last_used.keys(), 0.1 * worth))
        for name, user in self.last_used.items():
            if name in worths:
                worths[name] *= 2 + K["used"] * self._uses[name] ** 0.4 / (1 + (self._now - user.turn) / K["uage"])
        for name in [name for name in worths if "/" in name and file_name(name) in self._last_touched]:
            worths[name] *= 2.5
        return worths

    def name_in(self, exhibit: Exhibit) -> float:
        return K["name"] / (1 + (self._now - exhibit.turn) / K["nage"]) ** K["nexp"] / max(1, len(exhibit.names)) ** K["crowd"]

    def passages(self, exhibit: Exhibit) -> list[float]:
        """Warmth comes from names in use, and spills over into the next passage, as a function's body follows its name."""
        base, heat, worths, spill, h, s = self._per_character(exhibit), self._heat, [], 0.0, K["heat"], K["spread"]
        for passage in exhibit.passages:
            warmth = min(_WARMEST, spill + sum([heat[name] for name in passage.names if name in heat]))
            worths.append(base * (passage.end - passage.start) * (0.6 + h * warmth))
            spill = s * warmth
        if exhibit.is_code:
            worths[:4] = [K["top"] * worth for worth in worths[:4]]  # Imports.
        return worths

    def best_rate(self, exhibit: Exhibit) -> float:
        """The most that a token of its passages can be worth, so that a cold exhibit need not be looked into."""
        return 4 * self._per_character(exhibit) * (0.6 + K["heat"] * _WARMEST)

    def command(self, call: Exhibit) -> float:
        return K["command"] * _COMMAND_KINDS.get(call.action.effect, 1) * self._recency(call) ** K["cage"]

    def _per_character(self, exhibit: Exhibit) -> float:
        kind = _PASSAGE_KINDS.get((exhibit.kind, exhibit.action.effect), _OTHER_PASSAGE)
        if exhibit.kind == "call" and exhibit.action.effect == "changes": kind = K["own"]
        worth = K["passage"] * kind * self._recency(exhibit) * self._attention(exhibit)
        if exhibit.action.effect == "plans" and exhibit.kind == "call":
            return _STATEMENT / _PASSAGE_CHARACTERS  # The newest plan holds until another replaces it.
        worth *= K["done"] if exhibit.turn <= self._request_turn else 1
        if exhibit.cause and exhibit.action.effect == "asks" and exhibit.cause.names & self._users_names:
            worth = max(worth, _STATEMENT / (1 + len(exhibit.text) / 2_000))  # The record that the user asked about.
        return worth / _PASSAGE_CHARACTERS

    def _recency(self, exhibit: Exhibit) -> float:
        return 1 / (1 + ((self._now - exhibit.turn) / K["page"]) ** K["pexp"])

    def _attention(self, exhibit: Exhibit) -> float:
        """How lately the agent has worked on the exhibit's file, or spoken of it."""
        turns = [self._last_touched.get(name, 0) for name in exhibit.file_names]
        return 0.7 + K["touch"] / (1 + (self._now - max(turns)) / 2) if turns else 0.6
