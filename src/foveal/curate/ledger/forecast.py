"""How likely the agent is to need a name or a passage again before the next cut."""

from collections import Counter
from collections.abc import Sequence

from foveal.curate.exhibits import Exhibit
from foveal.curate.passages import file_name, is_file


class Forecast:
    def __init__(self, exhibits: Sequence[Exhibit], now: int) -> None:
        self.now = now
        self.holders: dict[str, Exhibit] = {}
        self.used: dict[str, int] = {}
        self.uses: Counter[str] = Counter()
        self.sightings: Counter[str] = Counter()
        self.touched: dict[str, int] = {}
        for exhibit in exhibits:
            self.holders.update(dict.fromkeys(exhibit.names, exhibit))
            self.sightings.update(exhibit.names)
            if exhibit.kind != "result":
                self.used.update(dict.fromkeys(exhibit.names, exhibit.turn))
                self.uses.update(exhibit.names)
                self.touched.update((file_name(path), exhibit.turn) for path in exhibit.action.files)

    def names(self) -> dict[str, float]:
        return {
            n: (0.1 if n in self.used else 0.01)
            * self.sightings[n] ** 0.5
            * (3 if is_file(n) else 1)
            / (3 + self.now - h.turn) ** 0.5
            for n, h in self.holders.items()
        }

    def passages(self, exhibit: Exhibit) -> list[float]:
        return [0.02 / (3 + self.now - exhibit.turn) ** 0.7] * len(exhibit.passages)

    def command(self, exhibit: Exhibit) -> float:
        return 0.1 / (3 + self.now - exhibit.turn) ** 0.7
