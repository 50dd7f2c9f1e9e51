"""What is out of view, indexed by file, so that looking into it on every call costs almost nothing."""

from collections import defaultdict
from collections.abc import Iterable

from foveal.curate.exhibits import Exhibit


class Archive:
    def __init__(self, exhibits: Iterable[Exhibit]) -> None:
        self.exhibits = [each for each in exhibits if each.kind not in ("system", "media")]
        """Oldest first."""
        self.showing: defaultdict[str, list[Exhibit]] = defaultdict(list)
        """By a file's name, the exhibits that show or change it."""
        self.naming: defaultdict[str, list[Exhibit]] = defaultdict(list)
        """By a file's name, the exhibits that hold a path to it."""
        for exhibit in self.exhibits:
            for name in exhibit.file_names:
                self.showing[name].append(exhibit)
            for name in exhibit.paths_by_file:
                self.naming[name].append(exhibit)
