"""`foveal check`: try Foveal's assumptions on the user's own provider."""

import argparse
from importlib.metadata import version

from foveal.cli import endpoint as endpoint_flags
from foveal.cli.flags import tokens
from foveal.cli.settings import load
from foveal.errors import InputError
from foveal.measure.check import Checks, public_name
from foveal.render.text import compact, money
from foveal.wire.formats import DIALECTS

_MAX_COST = 1.0


def configure(parser: argparse.ArgumentParser) -> None:
    endpoint_flags.add_arguments(parser, DIALECTS)
    parser.add_argument("--window", type=tokens, metavar="TOKENS", help="the model's window, if you know it")
    parser.add_argument("--estimate", action="store_true", help="print the cost estimate, and call no model")


def run(args: argparse.Namespace) -> int:
    settings = load(args)
    with endpoint_flags.from_settings(settings, _MAX_COST, DIALECTS) as endpoint:
        checks = Checks(endpoint, settings.window, endpoint_flags.keys())
        expected = checks.estimate()
        cost = "price unknown" if expected.cost is None else f"about {money(expected.cost)}"
        print(f"Foveal {version('foveal')}, model {public_name(endpoint.model)}, format {endpoint.api}")
        print(f"Estimate: {expected.calls + 1} calls, about {compact(expected.usage.input)} tokens in, {cost}.")
        print("One more is too long on purpose, and is billed only if the provider takes it.", flush=True)
        if args.estimate:
            return 0
        if (expected.cost or 0) > (limit := settings.max_cost or _MAX_COST):
            raise InputError(f"That is more than the limit of ${limit:g}. Raise it with --max-cost.")
        has_failed = False
        try:
            for assumption, (outcome, detail) in checks.run():
                print(f"{outcome:<16}{assumption}: {detail}", flush=True)
                has_failed |= outcome == "fail"
        finally:
            print(f"Spent: {endpoint.tally}.")
    return int(has_failed)
