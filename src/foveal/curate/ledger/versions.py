"""Which parts of older exhibits are out of date, because their file was edited, rewritten or read again."""

from collections import defaultdict
from collections.abc import Sequence

from foveal.curate.exhibits import Exhibit
from foveal.curate.passages import file_name


class Versions:
    def __init__(self, exhibits: Sequence[Exhibit]) -> None:
        self._edits: defaultdict[str, list[Exhibit]] = defaultdict(list)
        self._newest_run: dict[tuple[str, str], Exhibit] = {}
        self._stale: dict[Exhibit, frozenset[str]] = {}
        for result in exhibits:
            if result.kind != "result" or not (call := result.cause):
                continue
            if call.action.effect == "changes" and not result.failure:
                for path in call.action.files:
                    self._edits[file_name(path)].append(call)
            elif not result.says_unchanged:
                self._newest_run[call.tool, "" if call.action.effect == "plans" else call.text] = call

    def is_superseded(self, exhibit: Exhibit) -> bool:
        """Whether the same call was made again, or its file was written anew."""
        call = exhibit.cause or exhibit
        if call.kind != "call":
            return False
        newest = self._newest_run.get((call.tool, "" if call.action.effect == "plans" else call.text), call)
        return newest.index > call.index or any(edit.action.overwrites for edit in self._edits_after(exhibit))

    def removed_lines(self, exhibit: Exhibit) -> frozenset[str]:
        """The lines that edits have since taken out of the exhibit's file."""
        if exhibit not in self._stale:
            own = exhibit.action.removed if exhibit.kind == "call" else frozenset()
            self._stale[exhibit] = own.union(*(edit.action.removed for edit in self._edits_after(exhibit)))
        return self._stale[exhibit]

    def was_edited(self, exhibit: Exhibit) -> bool:
        return bool(self._edits_after(exhibit))

    def _edits_after(self, exhibit: Exhibit) -> list[Exhibit]:
        if exhibit.action.effect not in ("reads", "changes"):
            return []
        return [
            edit
            for path in exhibit.action.files
            for edit in self._edits.get(file_name(path), ())
            if edit.index > exhibit.index and any(_same_file(path, other) for other in edit.action.files)
        ]


def _same_file(one: str, other: str) -> bool:
    """One path may be absolute and the other relative."""
    one, other = (f"/{path.removeprefix('./').lstrip('/')}" for path in (one, other))
    return one.endswith(other) or other.endswith(one)
