"""A program as it will be started, and which agent it is.

`claude --version` waits for this module, so it imports little, and only from the standard library.
"""

import os
import re
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from foveal.errors import FovealError, InputError

AGENTS = {
    "claude": "-v accept-program auth doctor gateway import install kill logs mcp plugin plugins purge rm setup-token "
    "stop update upgrade",
    "codex": "-V archive completion delete doctor features help login logout mcp migrate-nfs-db migrate-rollouts "
    "plugin sandbox unarchive update",
    "gemini": "-v -l --list-extensions --list-models --list-sessions --delete-session extension extensions gemma hook "
    "hooks mcp models skill skills",
    "opencode": "-v auth completion db debug export import mcp models plug plugin providers session stats uninstall "
    "upgrade",
    "pi": "-v --export --list-models auth config install list mcp remove uninstall update",
    "aider": "--install-main-branch --just-check-update --list-models --models --shell-completions --update --upgrade",
}
"""The agents that Foveal knows, each with the flags and subcommands under which it calls no model."""

_RUN_BY_ANOTHER = re.compile(
    r"(py(thon3?)? -m|uvx|uv( tool)? run|pipx run|npx|bunx|pnpm dlx)( -\S+( [^-\s]\S*)?)*? "
    r"(@google/)?(?P<agent>aider|opencode|gemini)(-chat|-ai|-cli)?([@=]\S+)?( |$)"
)


class DirectError(FovealError):
    """An agent's calls cannot be sent through the proxy, or need not be. The message says why."""


class Command(NamedTuple):
    program: str
    arguments: Sequence[str]
    environment: Mapping[str, str]

    @classmethod
    def typed(cls, words: Sequence[str]) -> "Command":
        if (program := shutil.which(words[0])) is None:
            raise InputError(f"Cannot run {words[0]!r}: there is no such program.")
        return cls(program, words[1:], dict(os.environ))

    @property
    def name(self) -> str:
        """That of the agent, even if a program such as npx runs it."""
        run_by_another = _RUN_BY_ANOTHER.match(" ".join([self._stem, *self.arguments]))
        return run_by_another["agent"] if run_by_another else self._stem

    @property
    def calls_no_model(self) -> bool:
        return self._stem in AGENTS and bool(self.given("-h", "--help", "--version", *AGENTS[self._stem].split()))

    def given(self, *names: str) -> str | None:
        """The first of these flags and subcommands that it has. Further in, a subcommand's name may be a prompt."""
        flags = {word.partition("=")[0] for word in self._options if word.startswith("-")}
        return next((name for name in names if name in flags or name in self._options[:1]), None)

    def values(self, *flags: str) -> list[str]:
        return [value for _, value in self._uses(flags)]

    def is_on(self, variable: str) -> bool:
        return self.environment.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")

    def with_variables(self, **variables: str) -> "Command":
        return self._replace(environment={**self.environment, **variables})

    def with_flags(self, *words: str, after: Sequence[str] = ()) -> "Command":
        """They go first, or else straight after the last of the flags that they must outrank."""
        at = max((end for end, _ in self._uses(after)), default=0)
        return self._replace(arguments=[*self.arguments[:at], *words, *self.arguments[at:]])

    def take_over(self) -> int:
        """Runs it in place of this process. Only Windows, which cannot do that, returns its exit status."""
        try:
            if sys.platform == "win32":
                import subprocess

                signal.signal(signal.SIGINT, lambda *_: None)
                return subprocess.call([self.program, *self.arguments], env=self.environment)
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, signal.SIG_DFL)
            os.execve(self.program, [self.program, *self.arguments], self.environment)
        except OSError as error:
            raise InputError(f"Cannot run {self.program!r}: {error.strerror}.") from None

    @property
    def _stem(self) -> str:
        return os.path.splitext(os.path.basename(self.program))[0].lower()  # noqa: PTH119, PTH122

    @property
    def _options(self) -> Sequence[str]:
        return self.arguments[: [*self.arguments, "--"].index("--")]

    def _uses(self, flags: Sequence[str]) -> list[tuple[int, str]]:
        """Where each use ends, and its value, written as `--flag value`, `--flag=value` or `-fvalue`."""
        uses, words = [], self._options
        for end, word in enumerate(words, 1):
            if word in flags:
                uses += [(end + 1, value) for value in words[end : end + 1]]
            elif word.partition("=")[0] in flags:
                uses.append((end, word.partition("=")[2]))
            elif word[:2] in flags:
                uses.append((end, word[2:]))
        return uses
