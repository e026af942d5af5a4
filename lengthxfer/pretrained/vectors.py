"""Where token vectors come from: a model's subword table, a vector file, or nowhere."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from lengthxfer.errors import UserError
from lengthxfer.pretrained.hub import is_hub_name
from lengthxfer.pretrained.subword_vectors import SubwordVectors
from lengthxfer.pretrained.vector_files import read_vectors
from lengthxfer.storage import file_sha256
from lengthxfer.text.sentences import split_words
from lengthxfer.text.tokens import Lexicon

_FILE_SUFFIXES = (".txt", ".vec", ".gz", ".zip", ".bin")
_COMMON_WORDS = 100_000  # A saved model keeps these first lines of a file, besides its own words.


class Vectors(Protocol):
    """A tokeniser, and pretrained vectors for some of its tokens."""

    def tokenize(self, texts: Sequence[str]) -> list[list[str]]: ...

    def lookup(self, tokens: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
        """The vectors of those tokens that have one, and the size of every vector."""

    def lookup_words(self, tokens: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
        """The same for whole words, which need not be tokens."""

    def with_trained(self, trained: Mapping[str, np.ndarray]) -> tuple[Lexicon, np.ndarray]:
        """The tokens that a saved model is to know, and their vectors in that order."""

    def checksums(self) -> dict[str, str]: ...


@dataclasses.dataclass(frozen=True)
class WordVectors:
    """Words, with vectors from a GloVe or fastText file, or without any."""

    path: Path | None
    size: int
    raw: bool  # Whether punctuation has yet to be split off.

    def tokenize(self, texts: Sequence[str]) -> list[list[str]]:
        return list(map(split_words if self.raw else str.split, texts))

    def lookup(self, tokens: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
        if self.path is None:
            return {}, self.size
        found, size = read_vectors(self.path, {*tokens, *map(str.lower, tokens)}, self.size)
        spellings = {token: token if token in found else token.lower() for token in tokens}
        if not found:
            raise UserError(f"{self.path} has a vector for none of the words in the data")
        return {token: found[word] for token, word in spellings.items() if word in found}, size

    lookup_words = lookup

    def with_trained(self, trained: Mapping[str, np.ndarray]) -> tuple[Lexicon, np.ndarray]:
        common = read_vectors(self.path, (), self.size, _COMMON_WORDS)[0] if self.path else {}
        vectors = common | dict(trained)
        return list(vectors), np.stack(list(vectors.values()))

    def checksums(self) -> dict[str, str]:
        return {"vectors": file_sha256(self.path)} if self.path else {}


def open_vectors(name: str, size: int, *, raw: bool = False) -> Vectors:
    """Interprets `model.vectors`. A file's vectors keep their own size."""
    if name == "random":
        return WordVectors(None, size, raw)
    path = Path(name).expanduser()
    if path.is_file():
        return WordVectors(path, size, raw)
    if not path.is_dir() and (not is_hub_name(name) or path.suffix in _FILE_SUFFIXES):
        raise UserError(f"model.vectors: there is no file or folder {name}")
    return SubwordVectors(name, size)
