"""Classify texts whose length is not the one a model was trained on.

Public: the commands `lengthxfer`, `python -m lengthxfer.main` and `python -m lengthxfer.sweep`,
`LengthTransferClassifier`, `load`, and the names that `lengthxfer.config`, `lengthxfer.models`
and `lengthxfer.pretrained` export. Everything else is internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lengthxfer.classifier import LengthTransferClassifier, load

__all__ = ["LengthTransferClassifier", "load"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Imports JAX and scikit-learn on first use, so that `--help` comes at once."""
    if name in __all__:
        return getattr(importlib.import_module("lengthxfer.classifier"), name)
    if name in ("config", "models", "pretrained"):
        return importlib.import_module(f"lengthxfer.{name}")
    raise AttributeError(f"module 'lengthxfer' has no attribute {name!r}")
