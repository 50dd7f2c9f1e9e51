"""`foveal mcp`: the sources as an MCP server on standard input and output."""

import argparse
import gc
from collections.abc import Iterator
from contextlib import contextmanager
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
    with _importing_quickly():
        from foveal.connect.mcp import serve_stdio

    if not (offered := list(sources.chosen(args))):
        raise InputError("There is nothing to offer. Give --memory, --knowledge, --skills or --artifact.")
    serve_stdio(offered, args.scope)
    return 0


@contextmanager
def _importing_quickly() -> Iterator[None]:
    """Nearly all of the start is the SDK building pydantic models, of which a server uses few and frees none."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        del BaseModel.model_config["defer_build"]
