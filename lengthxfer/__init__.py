"""Classify texts whose length is not the one a model was trained on.

Public: the commands `lengthxfer`, `python -m lengthxfer.main` and `python -m lengthxfer.sweep`,
the names below, those that `lengthxfer.config`, `lengthxfer.models` and `lengthxfer.pretrained`
export, and what docs/extending.md shows. Everything else is internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lengthxfer.classifier import LengthTransferClassifier, load
    from lengthxfer.data.own_sets import register_data
    from lengthxfer.inference.embedding import embed
    from lengthxfer.methods.registry import register_method

__all__ = ["LengthTransferClassifier", "embed", "load", "register_data", "register_method"]
__version__ = "0.2.0"
_HOMES = {
    "embed": "inference.embedding",
    "register_data": "data.own_sets",
    "register_method": "methods.registry",
}


def __getattr__(name: str) -> Any:
    """Imports JAX and scikit-learn on first use, so that `--help` comes at once."""
    if name in __all__:
        return getattr(
            importlib.import_module(f"lengthxfer.{_HOMES.get(name, 'classifier')}"), name
        )
    if name in ("config", "models", "pretrained"):
        return importlib.import_module(f"lengthxfer.{name}")
    raise AttributeError(f"module 'lengthxfer' has no attribute {name!r}")
