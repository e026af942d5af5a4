"""From a sweep's flags or file to the configs that it runs."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from lengthxfer import flags
from lengthxfer.config import validate
from lengthxfer.errors import UserError

BASE = "config"  # Stands beside the overrides, and names the config that they change.
_OUTSIDE_BRACKETS = re.compile(r",(?![^(\[]*[)\]])")

Overrides = Mapping[str, Any]


def product(axes: Sequence[str]) -> list[Overrides]:
    """Returns every combination of some `KEY=A,B`. The last key changes fastest."""
    choices: dict[str, list[str]] = {}
    for axis in axes:
        key, equals, values = axis.partition("=")
        if not equals:
            raise UserError(f"--over takes KEY=A,B, not {axis!r}")
        if key in choices:
            raise UserError(f"--over names {key} twice; give all its values at once")
        choices[key] = [value.strip() for value in _OUTSIDE_BRACKETS.split(values)]
    return [dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values())]


def read_sweep(name: str) -> list[Overrides]:
    """Returns what `get_sweep()` of a Python file yields or returns."""
    path = Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"no sweep file {name}")
    rows = flags.run_file(path, "get_sweep")
    if not (isinstance(rows, Sequence) and rows and all(isinstance(x, Mapping) for x in rows)):
        raise UserError(f"{path} must define get_sweep(), yielding dicts of overrides")
    return list(rows)


def bases(base: str | None, rows: Sequence[Overrides]) -> list[str]:
    """Returns the different configs that the rows start from."""
    names = [row.get(BASE, base) for row in rows]
    if not all(names):
        raise UserError(f"give --config, or a {BASE!r} in each cell of the sweep")
    return list(dict.fromkeys(map(str, names)))


def configs(
    base: str | None, rows: Sequence[Overrides], arguments: Sequence[str] = ()
) -> list[ConfigDict]:
    """Returns the different configs of the rows. `--config.KEY=VALUE` arguments apply to all.

    A wrong key or type is refused here. A value that can't run fails only its own cell.
    """
    flags.register_from(*bases(base, rows))  # First, so that every config has every method's keys.
    found: dict[str, ConfigDict] = {}
    for row in rows:
        config = flags.load_config(str(row.get(BASE, base)))
        validate(config)  # Overrides can only land on a config that has every key.
        own = [f"--config.{key}={value}" for key, value in row.items() if key != BASE]
        shared, varied = (flags.parse_overrides(each, config.task) for each in (arguments, own))
        if both := shared.keys() & varied.keys():
            raise UserError(f"{min(both)} is both swept and fixed by --config.{min(both)}")
        config.update_from_flattened_dict(shared | varied)
        found.setdefault(config.to_json(sort_keys=True), config)
    return list(found.values())


def crossed(rows: Sequence[Overrides], others: Sequence[Overrides]) -> list[Overrides]:
    """Joins each of the rows with each of the others."""
    if both := set().union(*rows) & set().union(*others):
        raise UserError(f"{min(both)} is swept by both the file and --over")
    return [{**row, **other} for row in rows for other in others]


def shard(text: str) -> slice:
    """Parses I/N. Shard N is shard 0, so that job arrays may count from either 0 or 1."""
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    index, count = map(int, parts.groups()) if parts else (0, 0)
    if not count or index > count:
        raise UserError(f"--shard takes I/N, with I from 0 to N - 1 or from 1 to N, not {text!r}")
    return slice(index % count, None, count)
