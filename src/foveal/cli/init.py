"""`foveal init`: print the shell code that makes each agent's name run it through Foveal."""

import argparse
import re
import shlex
import sys
from pathlib import Path

from foveal.cli.flags import add_any_of
from foveal.connect.proxy.command import AGENTS


def _for_fish(text: str) -> str:
    return "'{}'".format(re.sub(r"['\\]", r"\\\g<0>", text))


def _for_powershell(text: str) -> str:
    return "'{}'".format(re.sub("['‘’‚‛]", r"\g<0>\g<0>", text))


_SHELLS = {
    "bash": ("init.sh", shlex.quote),
    "zsh": ("init.sh", shlex.quote),
    "fish": ("init.fish", _for_fish),
    "powershell": ("init.ps1", _for_powershell),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=_SHELLS)
    add_any_of(parser, "agent", AGENTS)
    parser.epilog = 'Put this last in ~/.bashrc: eval "$(foveal init bash)"'


def run(args: argparse.Namespace) -> int:
    """The code names this Python by its path, which holds when another environment is activated."""
    script, quoted = _SHELLS[args.shell]
    values = {
        "PYTHON": quoted(sys.executable),
        "MAIN": quoted(str(Path(__file__).parents[1] / "__main__.py")),
        "AGENTS": " ".join(args.agents or AGENTS),
    }
    code = (Path(__file__).with_name("shells") / script).read_text(encoding="utf-8")
    sys.stdout.write(re.sub("@([A-Z]+)@", lambda found: values[found[1]], code))
    return 0
