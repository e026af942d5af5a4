"""Finding a raw data file: in `LENGTHXFER_DATA`, in the cache, or else upstream."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from lengthxfer.errors import UserError
from lengthxfer.storage import cache_folder

_RETRIES = 3


@dataclasses.dataclass(frozen=True)
class RawFile:
    """A data file's place under `LENGTHXFER_DATA`, and the address to download it from."""

    path: str
    url: str | None = None
    # None where the publisher gives none. The address must then be under the publisher's domain.
    sha256: str | None = None

    def own_copy(self) -> Path | None:
        """Returns the user's copy, if there is one."""
        place = self._own_place()
        return place if place and place.is_file() else None

    def locate(self) -> Path:
        """Returns the user's copy, whatever its checksum, or else a checked download."""
        if own_copy := self.own_copy():
            return own_copy
        place = self._own_place() or f"FOLDER/{self.path} and set LENGTHXFER_DATA=FOLDER"
        if self.url is None:
            raise UserError(
                f"{self.path} is missing and has no download; get it as docs/data.md describes, "
                f"save it as {place}, or choose another data.variant"
            )
        try:
            return self._fetch(self.url)
        except (OSError, ValueError) as error:
            raise UserError(
                f"{self.path} is missing and could not be downloaded ({error}); "
                f"fetch it from {self.url}, save it as {place}"
            ) from error

    def _own_place(self) -> Path | None:
        folder = os.environ.get("LENGTHXFER_DATA")
        return Path(folder).expanduser() / self.path if folder else None

    def _fetch(self, url: str) -> Path:
        import filelock
        import pooch

        cached = cache_folder() / "downloads" / self.path
        cached.parent.mkdir(parents=True, exist_ok=True)
        files = pooch.Pooch(
            cached.parent, "", {cached.name: self.sha256}, {cached.name: url}, _RETRIES
        )
        with filelock.FileLock(f"{cached}.lock"):  # Of several jobs, only the first downloads.
            return Path(files.fetch(cached.name, downloader=_download))


def _download(url: str, destination: str, _: Any) -> None:
    """Downloads a file, and refuses what no data file is, since not all have a checksum."""
    import pooch

    responses: list[Any] = []
    hooks = {"response": lambda response, **_: responses.append(response)}
    pooch.HTTPDownloader(chunk_size=1 << 16, hooks=hooks)(url, destination, None)
    last = responses[-1]  # Any others are redirects.
    if last.status_code != 200 or Path(destination).stat().st_size == 0:
        raise ValueError(f"the address gave no file, with status {last.status_code}")
    if last.headers.get("Content-Type", "").startswith("text/html"):
        raise ValueError("the address gave a web page")
