"""`foveal mcp`: the sources as an MCP server on standard input and output."""

import argparse
from importlib.util import find_spec

from foveal.cli import sources
from foveal.errors import FovealError, InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scope", default="", help="whose notes; notes about a user need one (default: shared)")
    sources.add_arguments(parser, deferral=False)
    parser.set_defaults(memory=True)


def run(args: argparse.Namespace) -> int:
    if not find_spec("mcp"):
        raise FovealError("The MCP server needs an extra: pip install 'foveal[mcp]'")
    from foveal.connect.mcp import serve_stdio

    if not (offered := list(sources.chosen(args))):
        raise InputError("There is nothing to offer. Give --memory, --knowledge, --skills or --artifact.")
    serve_stdio(offered, args.scope)
    return 0
