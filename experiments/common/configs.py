"""Making the configs that the scripts run."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from lengthxfer.sweeps import plan

Row = Mapping[str, Any]  # Overrides, beside the name of the "config" that they change.


def make_config(row: Row) -> ConfigDict:
    (config,) = plan.configs(None, [row])
    return config


def changed(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Returns a copy of a config, with some values replaced."""
    copy = config.copy_and_resolve_references()
    copy.update_from_flattened_dict(overrides)
    return copy
