"""One file of a pretrained model, from a folder or the Hugging Face hub."""

import contextlib
import logging
from pathlib import Path

from lengthxfer.errors import UserError

_log = logging.getLogger(__name__)


def model_file(model: str, filename: str) -> Path:
    """A copy in the hub's cache is used without asking the hub, so later runs work offline."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise UserError(f"the folder {model} has no {filename}")
        return folder / filename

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
