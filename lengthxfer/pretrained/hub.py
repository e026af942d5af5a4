"""The files of a pretrained model, from a folder or the Hugging Face hub."""

import contextlib
import logging
import re
from collections.abc import Callable
from pathlib import Path

import ml_dtypes  # noqa: F401  Teaches NumPy the bfloat16 of some checkpoints.
import numpy as np
import safetensors

from lengthxfer.errors import UserError

_log = logging.getLogger(__name__)


def is_hub_name(name: str) -> bool:
    """Whether it could be one. A name under an existing folder is a mistyped path."""
    owner, slash, _ = name.partition("/")
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name)) and not (
        slash and Path(owner).is_dir()
    )


def model_file(model: str, filename: str) -> Path:
    """A copy in the hub's cache is used without asking the hub, so later runs work offline."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise UserError(f"the folder {model} has no {filename}")
        return folder / filename
    if not is_hub_name(model):
        raise UserError(f"there is no folder {model}")

    import huggingface_hub

    with contextlib.suppress(OSError, ValueError):
        return Path(huggingface_hub.hf_hub_download(model, filename, local_files_only=True))
    _log.info("Downloading %s of %s", filename, model)
    try:
        # A single quick request first: the download itself retries a dead hub for minutes.
        huggingface_hub.get_hf_file_metadata(
            huggingface_hub.hf_hub_url(model, filename), timeout=10
        )
        return Path(huggingface_hub.hf_hub_download(model, filename))
    except Exception as error:  # The client's network errors share no other base class.
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise UserError(f"could not get {filename} of {model} from the hub ({cause})") from error


def read_tensors(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
    """Some tensors of a safetensors file, in float32."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = filter(is_wanted, file.keys())
            return {name: np.asarray(file.get_tensor(name), np.float32) for name in names}
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}") from error
