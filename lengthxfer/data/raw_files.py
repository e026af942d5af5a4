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
    url: str | None = None
    sha256: str | None = None  # None where the publisher gives none, or revises the file.

    def own_copy(self) -> Path | None:
        place = self._own_place()
        return place if place and place.is_file() else None

    def locate(self) -> Path:
        """The user's copy, whatever its checksum, or else a verified download."""
        if own_copy := self.own_copy():
            return own_copy
        place = self._own_place() or f"FOLDER/{self.path} and set LENGTHXFER_DATA=FOLDER"
        if self.url is None:
            raise UserError(f"{self.path} is missing and has no public address; save it as {place}")
        cached = cache_folder() / "downloads" / self.path
        if cached.is_file() and self.sha256 in (None, file_sha256(cached)):
            return cached
        cached.parent.mkdir(parents=True, exist_ok=True)
        _log.info("Downloading %s", self.url)
        try:
            self._download(self.url, cached)
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise UserError(
                f"{self.path} is missing and could not be downloaded ({error}); "
                f"fetch it from {self.url}, save it as {place}"
            ) from error
        return cached

    def _own_place(self) -> Path | None:
        folder = os.environ.get("LENGTHXFER_DATA")
        return Path(folder).expanduser() / self.path if folder else None

    def _download(self, url: str, destination: Path) -> None:
        # TFDS's downloader retries a dead address for minutes and hides the cause.
        digest = hashlib.sha256()
        with (
            urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response,
            atomic_file(destination) as file,
        ):
            while block := response.read(1 << 20):
                digest.update(block)
                file.write(block)
            if int(response.headers.get("Content-Length", file.tell())) != file.tell():
                raise ValueError(f"the connection broke after {file.tell()} bytes")
            if response.headers.get_content_type() == "text/html":
                raise ValueError("the address gave a web page")
            if self.sha256 not in (None, digest.hexdigest()):
                raise ValueError(f"its SHA-256 is {digest.hexdigest()}, not {self.sha256}")
