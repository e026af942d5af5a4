"""Keeping JAX's compiled programs on disk between runs."""

import re
import warnings
from pathlib import Path
from typing import Any

import jax

from lengthxfer.storage import cache_folder

_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


def keep_compiled_programs() -> None:
    """Lets later runs reuse this run's compilations, unless JAX has a cache of its own."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = cache_folder() / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _delete_unreadable_programs(folder)


def _delete_unreadable_programs(folder: Path) -> None:
    """Deletes a function's cached programs whenever JAX warns that it can't read one.

    JAX then compiles the function again, but would never overwrite the damaged file.
    The warning is its only public sign of the damage.
    """
    show_warning = warnings.showwarning

    def delete_or_show(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        if unreadable := _UNREADABLE.match(str(message)):
            for path in folder.glob(f"{unreadable[1]}-*"):
                path.unlink(missing_ok=True)
        else:
            show_warning(message, *args, **kwargs)

    warnings.showwarning = delete_or_show
