"""The settings to tune, named as in `foveal.toml`. They are read from the Structs, so a new one is tried too."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import asdict, replace

from foveal.curate.settings import DEFAULT_BUDGET
from foveal.errors import InputError
from foveal.measure.replay.values import Setup

Value: TypeAlias = float | int
_TABLES = ("shares", "tuning")
_FACTORS, _BUDGET_FACTORS = (0.5, 1.5), (0.5, 0.75, 1.5)
_FROM_ZERO = 0.05


class Change(Struct, frozen=True):
    name: str
    value: Value

    def on(self, setup: Setup) -> Setup | None:
        """None if the engine would refuse the result. A share that outgrows the budget takes from the largest other."""
        table, _, field = self.name.rpartition(".")
        if not table:
            return replace(setup, budget=int(self.value))
        fields = asdict(getattr(setup, table)) | {field: self.value}
        if table == "shares" and (excess := sum(fields.values()) - 1) > 1e-9:
            largest = max((name for name in fields if name != field), key=fields.__getitem__)
            fields[largest] = round(fields[largest] - excess, 10)
        try:
            return replace(setup, **{table: type(getattr(setup, table))(**fields)})
        except InputError:
            return None


def values_of(setup: Setup) -> dict[str, Value]:
    tables = {table: asdict(getattr(setup, table)) for table in _TABLES}
    inner = {f"{table}.{name}": value or 0.0 for table, fields in tables.items() for name, value in fields.items()}
    return {"budget": setup.budget or DEFAULT_BUDGET, **inner}


def differences(before: Setup, after: Setup) -> dict[str, Value]:
    old = values_of(before)
    return {name: value for name, value in values_of(after).items() if value != old[name]}


def changes_to(setup: Setup, only: Sequence[str] = ()) -> list[Change]:
    """A step down and a step up for each setting. `only` names settings, with or without their table, or tables."""
    values = values_of(setup)
    for wanted in only:
        if not any(_is_named(name, wanted) for name in values):
            raise InputError(f"There is no setting {wanted!r}. Choose from {', '.join(values)}.")
    chosen = (name for name in values if not only or any(_is_named(name, wanted) for wanted in only))
    steps = (Change(name, value) for name in chosen for value in _steps(name, values[name]) if value != values[name])
    return [change for change in dict.fromkeys(steps) if change.on(setup)]


def as_toml(setup: Setup, replacing: Setup) -> str:
    """All that differs from the defaults, or from settings that another file may still hold."""
    changed = differences(Setup(), setup) | differences(replacing, setup)
    blocks = [f"budget = {setup.budget}"] if setup.budget else []
    for table in _TABLES:
        lines = [f"{name.partition('.')[2]} = {value}" for name, value in changed.items() if name.startswith(table)]
        if lines:
            blocks.append("\n".join([f"[{table}]", *lines]))
    return "\n\n".join(blocks)


def _is_named(name: str, wanted: str) -> bool:
    return wanted in (name, *name.split("."))


def _steps(name: str, value: Value) -> Iterator[Value]:
    for factor in _BUDGET_FACTORS if name == "budget" else _FACTORS:
        if isinstance(value, int):
            yield max(1, round(value * factor))
        else:
            yield float(f"{value * factor:.3g}") or _FROM_ZERO
