"""Which parts of older exhibits are out of date, because their file was edited, rewritten or read again."""

from collections import defaultdict
from collections.abc import Sequence

from foveal.curate.exhibits import Exhibit
from foveal.curate.passages import Span, file_name, lines_in
from foveal.curate.quoting import merged


class Versions:
    def __init__(self, exhibits: Sequence[Exhibit]) -> None:
        self._edits: defaultdict[str, list[Exhibit]] = defaultdict(list)
        self._newest_run: dict[tuple[str, str], Exhibit] = {}
        self._removed: dict[Exhibit, frozenset[str]] = {}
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

    def current(self, exhibit: Exhibit, start: int, end: int) -> list[Span]:
        """A span of the exhibit, less the lines that edits have since taken out of its file."""
        if exhibit not in self._removed:
            own = exhibit.action.removed if exhibit.kind == "call" else frozenset()
            self._removed[exhibit] = own.union(*(edit.action.removed for edit in self._edits_after(exhibit)))
        removed, text = self._removed[exhibit], exhibit.text[start:end]
        if not removed or removed.isdisjoint(lines_in(exhibit.lines.bare(text))):
            return [(start, end)]
        spans = []
        for line in text.split("\n"):
            if removed.isdisjoint(lines_in(exhibit.lines.bare(line))):
                spans.append((start, start + len(line)))
            start += len(line) + 1
        return [span for span in merged(spans) if lines_in(exhibit.lines.bare(exhibit.text[slice(*span)]))]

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
