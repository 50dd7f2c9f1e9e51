"""The newest conversations. Calls write to the board from their threads, and the page reads it and leaves orders."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from foveal.connect.proxy.live.watched import Point, Watched
from foveal.context.draft import Draft
from foveal.context.session import Session
from foveal.curate.account import Account
from foveal.errors import InputError
from foveal.meter.net import Net
from foveal.traces.finished import Finished, Identity

MOST_CONVERSATIONS = 24
ABSENT = "That conversation is no longer on the page, or has not called since the proxy was restarted."


class Board:
    def __init__(self) -> None:
        self.version = 0
        """Rises with every change."""
        self._watched: dict[Identity, Watched] = {}
        """The one that called last is last."""
        self._numbers, self._lock = count(1), threading.Lock()
        self._storing = threading.Lock()
        """Held while pins are changed and stored, so that a slow store holds up no other call."""

    def wants_a_cut(self, identity: Identity, draft: Draft) -> bool:
        """Before its decision, a request with no session has the identity of any conversation that began alike."""
        if not ((watched := self._watched.get(identity)) and watched.wants_a_cut):
            return False
        return bool(identity.session) or draft.decision.record.length == watched.length

    @contextmanager
    def calling(self, identity: Identity) -> Iterator[Watched]:
        with self.changing():
            watched = self._watched.pop(identity, None) or Watched(next(self._numbers), identity)
            if len(self._watched) >= MOST_CONVERSATIONS:
                # A flood of single calls, or of sub-agents, must not push out a conversation that matters.
                older = [*self._watched.values()][: MOST_CONVERSATIONS // 2]
                del self._watched[min(older, key=lambda each: (each.matters, each.calls > 1)).identity]
            yield watched
            self._watched[identity] = watched
        if watched.has_new_pins:  # They were stored for the call before, too late for this one to pass them on.
            with self._storing:
                watched.store_pins()

    def forget(self, scope: str) -> None:
        with self._storing, self.changing():
            self._watched = {key: each for key, each in self._watched.items() if key.scope != scope}

    @contextmanager
    def reading(self) -> Iterator[list[Watched]]:
        """Those that matter are first, from the newest. They stand still for the length of the block."""
        with self._lock:
            newest = reversed(self._watched.values())
            yield sorted(newest, key=lambda each: 0 if each.matters else each.number)

    @contextmanager
    def ordering(self, name: str) -> Iterator[Watched]:
        """Afterwards it stores any change of pins, which may block, or raise `StoreError`."""
        with self._storing:
            with self.changing():
                if not (watched := named(name, self._watched.values())):
                    raise InputError(ABSENT)
                if watched.is_observed:
                    raise InputError("This conversation goes out unchanged, so nothing can be pinned or cut.")
                yield watched
            if watched.has_new_pins:
                watched.store_pins()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._lock:
            self.version += 1
            yield


class Follower:
    """The watcher of one request. Whatever comes of it, however late, goes to that request's conversation."""

    def __init__(self, board: Board) -> None:
        self._board, self._began = board, time.monotonic()
        self._sent: tuple[Watched, Point] | None = None

    def steer(self, identity: Identity, session: Session) -> None:
        if self._board.wants_a_cut(identity, session.draft):
            session.ask_for_a_cut()

    def sending(self, identity: Identity, session: Session, account: Account, *, is_observed: bool, group: str) -> None:
        draft, pinboard = session.draft, None if is_observed else session.pinboard()
        with self._board.calling(identity) as watched:
            self._sent = watched, watched.sending(draft, account, is_observed=is_observed, group=group)
            watched.sent_pins(draft.decision, pinboard, self._began)

    def answered(self, call: Finished, net: Net) -> None:
        """`net` is what the call adds to the bills."""
        if self._sent:
            with self._board.changing():
                self._sent[0].answered(self._sent[1], call, net)

    def refused(self, status: int) -> None:
        """The proxy has answered with an error of its own, as when the upstream cannot be reached."""
        if self._sent:
            with self._board.changing():
                self._sent[1].error = str(status)


def named(name: str, conversations: Iterable[Watched]) -> Watched | None:
    """By its id or its number."""
    return next((each for each in conversations if name in (each.id, str(each.number))), None)
