"""Classify texts whose length is not the one a model was trained on.

Public: the command `python -m lengthxfer.main`, `lengthxfer.config.default_config` and
the names that `lengthxfer.models` and `lengthxfer.pretrained` export. Everything else is
internal and may change.
"""

__version__ = "0.1.0"
