"""Finding a raw data file: in `LENGTHXFER_DATA`, in the cache, or else upstream."""

import dataclasses
import hashlib
import http.client
import logging
import os
import urllib.request
from pathlib import Path

from lengthxfer.errors import UserError
from lengthxfer.storage import atomic_file, cache_folder, file_sha256

_TIMEOUT_SECONDS = 5
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RawFile:
    path: str  # Inside `LENGTHXFER_DATA`.
    url: str
    sha256: str

    def locate(self) -> Path:
        """The user's copy, whatever its checksum, or else a verified download."""
        folder = os.environ.get("LENGTHXFER_DATA")
        own_copy = Path(folder).expanduser() / self.path if folder else None
        if own_copy and own_copy.is_file():
            return own_copy
        cached = cache_folder() / "downloads" / self.path
        if cached.is_file() and file_sha256(cached) == self.sha256:
            return cached
        cached.parent.mkdir(parents=True, exist_ok=True)
        _log.info("Downloading %s", self.url)
        try:
            self._download(cached)
        except (OSError, http.client.HTTPException, ValueError) as error:
            place = own_copy or f"FOLDER/{self.path} and set LENGTHXFER_DATA=FOLDER"
            raise UserError(
                f"{self.path} is missing and could not be downloaded ({error}); "
                f"fetch it from {self.url}, save it as {place}"
            ) from error
        return cached

    def _download(self, destination: Path) -> None:
        # TFDS's downloader retries a dead address for minutes and hides the cause.
        digest = hashlib.sha256()
        with (
            urllib.request.urlopen(self.url, timeout=_TIMEOUT_SECONDS) as response,
            atomic_file(destination) as file,
        ):
            while block := response.read(1 << 20):
                digest.update(block)
                file.write(block)
            if digest.hexdigest() != self.sha256:
                raise ValueError(f"its SHA-256 is {digest.hexdigest()}, not {self.sha256}")
