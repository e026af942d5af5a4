"""Where a model's first token vectors come from: a transformer's table, a file, or nowhere."""

import dataclasses
import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from lengthxfer.batching.batches import PAD
from lengthxfer.errors import UserError
from lengthxfer.pretrained.hub import is_hub_name, model_file, read_tensors
from lengthxfer.pretrained.vector_files import read_vectors
from lengthxfer.storage import file_sha256
from lengthxfer.text.subwords import parse_tokenizer, token_ids

_FILE_SUFFIXES = (".txt", ".vec", ".gz", ".zip", ".bin")
_TABLE_NAMES = (
    "word_embeddings.weight",
    "embed_tokens.weight",
    "tok_embeddings.weight",
    "wte.weight",
    "shared.weight",
)
_DEVIATION = 0.2  # Of an entry, near that of the vectors which the CNN was designed for.
_RANDOM_RANGE = 0.25  # Kim's, for words without a pretrained vector.
_log = logging.getLogger(__name__)

Found = tuple[dict[str, np.ndarray], int]  # Vectors by word, and the size of every vector.


@dataclasses.dataclass(frozen=True)
class WordVectors:
    """Vectors from a GloVe or fastText file, or none at all."""

    path: Path | None
    size: int

    def lookup(self, words: Collection[str], and_first: int = 0) -> Found:
        """Finds words, in lower case if need be, and also the file's first `and_first` words."""
        if self.path is None:
            return {}, self.size
        wanted = {*words, *map(str.lower, words)}
        found, size = read_vectors(self.path, wanted, self.size, and_first)
        if wanted.isdisjoint(found):
            raise UserError(f"{self.path} has a vector for none of the words in the data")
        by_lower_case = {word: found[word.lower()] for word in words if word.lower() in found}
        return by_lower_case | found, size

    def checksums(self) -> dict[str, str]:
        return {"vectors": file_sha256(self.path)} if self.path else {}


class SubwordVectors:
    """A pretrained transformer's tokeniser, and its input embeddings reduced to `size`."""

    def __init__(self, model: str, size: int) -> None:
        try:
            self._tokenizer_path = model_file(model, "tokenizer.json")
            self._weights_path = model_file(model, "model.safetensors")
        except UserError as error:
            raise UserError(
                f"{error}; set --config.model.vectors to a folder with a model's tokenizer.json "
                "and model.safetensors, to a GloVe or fastText text file, or to 'random'"
            ) from error
        content = self._tokenizer_path.read_bytes()
        self.tokenizer: Tokenizer = parse_tokenizer(content, self._tokenizer_path)
        self._size = size

    def table(self) -> np.ndarray:
        """Reads the vectors [tokens, size]."""
        tables = read_tensors(self._weights_path, lambda name: name.endswith(_TABLE_NAMES))
        table = next(iter(tables.values()), np.empty(0))
        if len(table) < self.tokenizer.get_vocab_size():
            raise UserError(f"{self._weights_path} has no table with a vector for every token")
        return reduce_table(table, self._size)

    def lookup(self, words: Collection[str]) -> Found:
        """Gives each word the mean of its subwords' vectors."""
        table = self.table()
        # Byte-level tokenisers spell a word inside a text with the space before it.
        pieces = zip(words, token_ids(self.tokenizer, [f" {word}" for word in words]), strict=True)
        return {word: table[ids].mean(axis=0) for word, ids in pieces if len(ids)}, table.shape[1]

    def checksums(self) -> dict[str, str]:
        return {
            "tokenizer": file_sha256(self._tokenizer_path),
            "vectors": file_sha256(self._weights_path),
        }


def check_vectors(name: str) -> None:
    """Refuses a `model.vectors` that is no file or folder, and can't be a hub model either."""
    path = Path(name).expanduser()
    could_be_on_the_hub = is_hub_name(name) and path.suffix not in _FILE_SUFFIXES
    if not (path.exists() or could_be_on_the_hub):
        raise UserError(f"model.vectors: there is no file or folder {name}")


def open_vectors(name: str, size: int) -> WordVectors | SubwordVectors:
    """Opens what `model.vectors` names. A file's vectors keep their own size."""
    check_vectors(name)
    if name == "random":
        return WordVectors(None, size)
    path = Path(name).expanduser()
    return WordVectors(path, size) if path.is_file() else SubwordVectors(name, size)


def word_table(words: Sequence[str], vectors: Found, seed: int) -> np.ndarray:
    """Returns the vectors [1 + words, size], after a row for padding. Missing ones are random."""
    found, size = vectors
    random = np.random.default_rng(seed)
    table = random.uniform(-_RANDOM_RANGE, _RANDOM_RANGE, (1 + len(words), size)).astype(np.float32)
    table[PAD] = 0
    for row, word in enumerate(words, start=1):
        table[row] = found.get(word, table[row])
    _log.info(
        "Vocabulary: %d words, %d of them with pretrained vectors, in %d dimensions",
        len(words),
        sum(word in found for word in words),
        size,
    )
    return table


def reduce_table(table: np.ndarray, size: int) -> np.ndarray:
    """Projects a table on its first `size` principal components, and centres it in place."""
    table -= table.mean(axis=0, dtype=np.float64).astype(table.dtype)
    variances, axes = np.linalg.eigh((table.T @ table).astype(np.float64) / len(table))
    variances, axes = variances[::-1][:size], axes[:, ::-1][:, :size]
    # An axis may come back with either sign; settle it, so that machines agree.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    projection = axes * signs * _DEVIATION / np.sqrt(variances.mean())
    reduced: np.ndarray = table @ projection.astype(table.dtype)
    return reduced
