"""A frozen encoder's outputs on disk, each under the hash of the tokens that gave it."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterable, Iterator

import numpy as np

from lengthxfer.errors import UserError
from lengthxfer.storage import cache_folder, fingerprint

_WAIT_SECONDS = 120  # For another run's write.


class FeatureCache:
    def __init__(self, encoder: object) -> None:
        """`encoder` is a JSON value with everything but the tokens that the outputs depend on."""
        self._path = cache_folder() / "features" / f"{fingerprint(encoder)}.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value)")

    def get(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        """The flat arrays of those keys that it has."""
        query = "SELECT value FROM features WHERE key = ?"
        with self._transaction() as database:
            found = ((key, database.execute(query, [_hashed(key)]).fetchone()) for key in keys)
            return {key: np.frombuffer(row[0], "<f4") for key, row in found if row}

    def put(self, features: dict[bytes, np.ndarray]) -> None:
        rows = [(_hashed(key), x.astype("<f4").tobytes()) for key, x in features.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with (
                contextlib.closing(sqlite3.connect(self._path, _WAIT_SECONDS)) as database,
                database,
            ):
                yield database
        except sqlite3.Error as error:
            raise UserError(f"{self._path}: {error}; it is a cache, and can be deleted") from error


def _hashed(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
