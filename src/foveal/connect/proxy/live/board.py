"""The newest conversations. Calls write to the board from their threads, and the page reads it and leaves orders."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from foveal.connect.proxy.live.watched import Point, Watched
from foveal.context.draft import Draft
from foveal.context.session import Session
from foveal.curate.account import Account
from foveal.curate.settings import Pin
from foveal.errors import InputError
from foveal.meter.net import Net
from foveal.traces.finished import Finished, Identity

MOST_CONVERSATIONS = 24


class Board:
    def __init__(self) -> None:
        self.version = 0
        """Rises with every change."""
        self._watched: list[Watched] = []
        """The one that called last is first."""
        self._numbers, self._lock = count(1), threading.RLock()

    def find(self, identity: Identity, draft: Draft) -> Watched | None:
        """The conversation that a request goes on from."""
        with self._lock:
            likeliest = max(self._watched, key=lambda each: each.likeness(identity, draft), default=None)
            return likeliest if likeliest and likeliest.likeness(identity, draft) else None

    @contextmanager
    def calling(self, identity: Identity, draft: Draft) -> Iterator[Watched]:
        with self.changing():
            watched = self.find(identity, draft) or Watched(next(self._numbers), identity, draft)
            self._watched = [watched, *(each for each in self._watched if each is not watched)]
            if len(self._watched) > MOST_CONVERSATIONS:
                # A flood of single calls, or of sub-agents, must not push out a conversation that matters.
                older = self._watched[: MOST_CONVERSATIONS // 2 : -1]
                self._watched.remove(min(older, key=lambda each: (each.matters, each.calls > 1)))
            yield watched

    def forget(self, scope: str) -> None:
        with self.changing():
            self._watched = [each for each in self._watched if each.identity.scope != scope]

    @contextmanager
    def reading(self) -> Iterator[list[Watched]]:
        """Those that matter are first, from the newest. They stand still for the length of the block."""
        with self._lock:
            yield sorted(self._watched, key=lambda each: 0 if each.matters else each.number)

    @contextmanager
    def ordering(self, number: int) -> Iterator[Watched]:
        with self.changing():
            if not (watched := next((each for each in self._watched if each.number == number), None)):
                raise InputError("That conversation is no longer on the page.")
            if watched.is_observed:
                raise InputError("This conversation goes out unchanged, so nothing can be pinned or cut.")
            yield watched

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._lock:
            self.version += 1
            yield


class Follower:
    """The watcher of one request. Whatever comes of it, however late, goes to that request's conversation."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._sent: tuple[Watched, Point] | None = None

    def steer(self, identity: Identity, session: Session) -> list[Pin] | None:
        if not (watched := self._board.find(identity, session.draft)):
            return None
        if watched.wants_a_cut:
            session.ask_for_a_cut()
        return [*watched.pins] if watched.has_new_pins or (watched.pins and identity.session) else None

    def sending(self, identity: Identity, draft: Draft, account: Account, *, is_observed: bool, group: str) -> None:
        with self._board.calling(identity, draft) as watched:
            self._sent = watched, watched.sending(draft, account, is_observed=is_observed, group=group)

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
