"""A split of a corpus as one long row of token ids on disk, so that memory stays flat."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from lengthxfer.storage import atomic_file, cache_folder, fingerprint
from lengthxfer.text.subwords import token_ids

_DTYPE = np.dtype("<i4")


@dataclasses.dataclass(frozen=True)
class TokenStream:
    path: Path
    length: int

    @classmethod
    def cached(cls, passages: Iterator[str], tokenizer: Tokenizer, key: object) -> "TokenStream":
        """`key` identifies the passages, which are read only if the cache lacks their tokens."""
        path = cache_folder() / "tokens" / f"{fingerprint([key, tokenizer.to_str()])}.int32"
        if not path.exists():
            with atomic_file(path) as file:
                while some := list(itertools.islice(passages, 256)):
                    file.writelines(
                        ids.astype(_DTYPE).tobytes() for ids in token_ids(tokenizer, some)
                    )
        return cls(path, path.stat().st_size // _DTYPE.itemsize)

    def read(self, start: int, count: int) -> np.ndarray:
        """Past the end, the stream begins again."""
        start %= self.length
        ids = np.fromfile(self.path, _DTYPE, count, offset=start * _DTYPE.itemsize)
        return ids if len(ids) == count else np.concatenate([ids, self.read(0, count - len(ids))])

    def log_frequencies(self, vocabulary_size: int) -> np.ndarray:
        """The unigram model of the stream, with one added to every count."""
        counts = np.ones(vocabulary_size)
        for start in range(0, self.length, block := 1 << 20):
            counts += np.bincount(
                self.read(start, min(block, self.length - start)), None, len(counts)
            )
        frequencies: np.ndarray = np.log(counts / counts.sum()).astype(np.float32)
        return frequencies
