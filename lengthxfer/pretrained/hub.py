"""The files of a pretrained model, from a folder or the Hugging Face hub."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

import ml_dtypes  # noqa: F401  Teaches NumPy the bfloat16 of some checkpoints.
import numpy as np
import safetensors

from lengthxfer.errors import UserError

# The commits that the shipped configs, presets and figures use. Other models take `main`.
REVISIONS = {
    "answerdotai/ModernBERT-base": "8949b909ec900327062f0ebf497f51aef5e6f0c8",
    "google-bert/bert-base-multilingual-cased": "3f076fdb1ab68d5b2880cb87a0886f315b8146f8",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "intfloat/e5-base-v2": "f52bf8ec8c7124536f0efb74aca902b2995e5bcd",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    "sentence-transformers/LaBSE": "836121a0533e5664b21c7aacc5d22951f2b8b25b",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
}
_log = logging.getLogger(__name__)


def is_hub_name(name: str) -> bool:
    """Tells whether a hub model could have this name. One under a local folder is a path."""
    owner, slash, _ = name.partition("/")
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name)) and not (
        slash and Path(owner).is_dir()
    )


def model_file(model: str, filename: str) -> Path:
    """Returns one file of a model folder or a hub model, downloading it on first use."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise UserError(f"the folder {model} has no {filename}")
        return folder / filename
    if not is_hub_name(model):
        raise UserError(f"there is no folder {model}")

    import huggingface_hub

    revision = REVISIONS.get(model)
    try:
        # Asking the hub first would stall offline, and could change the model under a run.
        cached = huggingface_hub.try_to_load_from_cache(model, filename, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        _log.info("Downloading %s of %s", filename, model)
        return Path(huggingface_hub.hf_hub_download(model, filename, revision=revision))
    except Exception as error:  # The client's network errors share no other base class.
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise UserError(f"could not get {filename} of {model} from the hub ({cause})") from error


def read_tensors(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
    """Reads the wanted tensors of a safetensors file, in float32."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = filter(is_wanted, file.keys())
            return {name: np.asarray(file.get_tensor(name), np.float32) for name in names}
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}") from error
