"""From `--config=NAME` and `--config.KEY=VALUE` arguments to a config.

ml_collections' own flags answer a mistyped key with a traceback and pass stray
arguments over in silence, so the few rules are spelt out here.
"""

import runpy
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.config import check_key, default_config
from lengthxfer.errors import UserError

_PREFIX = "--config."
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_PARSERS: dict[type, tuple[str, Callable[[str], Any]]] = {
    str: ("text", str),
    int: ("a whole number", int),
    float: ("a number", float),
    bool: ("true or false", lambda text: _BOOLEANS[text.lower()]),
    tuple: (
        "whole numbers such as 3,4,5",
        lambda text: tuple(map(int, parts.split(","))) if (parts := text.strip("()[], ")) else (),
    ),
}


def shipped_configs() -> dict[str, Path]:
    """Finds the configs inside the wheel or, in a checkout, beside the package."""
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def config_file(name: str) -> Path:
    """Returns the Python file of this name, or else the shipped config's."""
    path, shipped = Path(name).expanduser(), shipped_configs()
    if path.is_file():
        return path
    if path.stem not in shipped or name not in (path.stem, f"configs/{path.stem}.py"):
        raise UserError(f"no config {name!r}: give a file or one of {', '.join(shipped)}")
    return shipped[path.stem]


def load_config(name: str) -> ConfigDict:
    """Calls `get_config()` of a Python file, or of the shipped config of that name."""
    config = run_file(path := config_file(name), "get_config")
    if not isinstance(config, ConfigDict):
        raise UserError(f"{path} must define get_config(), returning a ConfigDict")
    return config


def run_file(path: Path, function: str) -> Any:
    """Runs a user's file, which may register methods and data, and calls one of its functions.

    Returns the function's result, as a list if it yields, or None if there is no such function.
    """
    try:
        result = runpy.run_path(str(path)).get(function, lambda: None)()
        return list(result) if isinstance(result, Iterator) else result
    except Exception as error:  # The file is the user's code, and may raise anything.
        raise UserError(f"{path}: {type(error).__name__}: {error}") from error


def register_from(*names: str) -> None:
    """Runs config files for the methods and data that they register."""
    for name in names:
        run_file(config_file(name), "get_config")


def split_overrides(arguments: Sequence[str]) -> dict[str, str]:
    """Returns the text of each `--config.KEY=VALUE` or `--config.KEY VALUE`, by key."""
    overrides = {}
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith(_PREFIX):
            raise UserError(f"stray argument {argument!r}; overrides look like --config.KEY=VALUE")
        key, equals, text = argument.removeprefix(_PREFIX).partition("=")
        if not equals and (not remaining or remaining[0].startswith("--")):
            raise UserError(f"{argument} needs a value, as in {argument}=VALUE")
        overrides[key] = text if equals else remaining.pop(0)
    return overrides


def parse_overrides(arguments: Sequence[str], task: str) -> dict[str, Any]:
    """Returns the overrides by key, each with the type of its default."""
    overrides, defaults = {}, default_config(task)
    for key, text in split_overrides(arguments).items():
        check_key(key, task)
        if key == "task":
            raise UserError("the task decides which keys exist; start from one of its configs")
        overrides[key] = _parse_value(key, text, defaults)
    return overrides


def _parse_value(key: str, text: str, defaults: ConfigDict) -> Any:
    section_name, _, leaf = key.rpartition(".")
    section = defaults[section_name] if section_name else defaults
    if section[leaf] is None and text.lower() == "none":
        return None
    wanted, parse = _PARSERS[section.get_type(leaf)]
    try:
        return parse(text)
    except (KeyError, ValueError):
        raise UserError(f"{key} takes {wanted}, not {text!r}") from None
