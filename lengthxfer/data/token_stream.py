"""A split of a corpus as one long row of token ids, in a memory-mapped file."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from tokenizers import Tokenizer

from lengthxfer.storage import cache_folder, fingerprint, write_once
from lengthxfer.text.subwords import special_tokens, token_ids

_DTYPE = np.dtype("<i4")
_BLOCK, _MAX_BLOCKS_COUNTED = 1 << 20, 256


class TokenStream:
    def __init__(self, path: Path) -> None:
        self.path, self.length = path, path.stat().st_size // _DTYPE.itemsize
        # An empty file can't be mapped.
        self._ids = np.asarray(np.memmap(path, _DTYPE, "r") if self.length else [])

    @staticmethod
    def cache_path(tokenizer: Tokenizer, key: object) -> Path:
        """Returns the cache's file for the tokens of the passages that `key` identifies."""
        return cache_folder() / "tokens" / f"{fingerprint([key, tokenizer.to_str()])}.int32"

    @classmethod
    def cached(cls, passages: Iterator[str], tokenizer: Tokenizer, key: object) -> "TokenStream":
        """Opens the passages' tokens, of which an empty one is [SEP].

        The passages are read only if the cache lacks them.
        """

        def write(file: IO[bytes]) -> None:
            end = [special_tokens(tokenizer).sep]
            while some := list(itertools.islice(passages, 1024)):
                for passage, ids in zip(some, token_ids(tokenizer, some), strict=True):
                    file.write(np.asarray(ids if passage else end, _DTYPE).tobytes())

        write_once(path := cls.cache_path(tokenizer, key), write)
        return cls(path)

    def take(self, places: np.ndarray) -> np.ndarray:
        """Returns the ids at `places`, of any shape. Past the end, the stream begins again."""
        return self._ids.take(places, mode="wrap")

    def log_frequencies(self, vocabulary_size: int) -> np.ndarray:
        """Returns the unigram model [V], with one added to every count.

        Of a long stream it counts evenly spaced blocks, so that a run starts quickly.
        """
        counts, starts = np.ones(vocabulary_size), range(0, self.length, _BLOCK)
        for start in starts[:: -(-len(starts) // _MAX_BLOCKS_COUNTED)]:
            ids = np.fromfile(self.path, _DTYPE, _BLOCK, offset=start * _DTYPE.itemsize)
            counts += np.bincount(ids, minlength=vocabulary_size)
        frequencies: np.ndarray = np.log(counts / counts.sum()).astype(np.float32)
        return frequencies
