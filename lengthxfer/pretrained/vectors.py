"""Where a model's first token vectors come from: a transformer's table, a file, or nowhere."""

import codecs
import dataclasses
import itertools
import logging
import re
import statistics
import unicodedata
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from lengthxfer.batching.batches import PAD
from lengthxfer.data.files.sources import reporting_damage, unpacked
from lengthxfer.errors import UserError
from lengthxfer.pretrained.hub import is_hub_name, model_file, read_tensors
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
_MAX_BAD_LINES = 10
_LONGEST_WORD = 2000  # Normalising can take quadratic time.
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
        found, size = _read_vectors(self.path, wanted, self.size, and_first)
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


def _read_vectors(path: Path, wanted: Collection[str], size: int, and_first: int) -> Found:
    """Streams the `wanted` words (in NFC), and the first `and_first`, out of a text file.

    `size` only picks the file from an archive of several, such as glove.6B.zip.
    """
    lines = ((number, line) for number, line in enumerate(_lines(path, size), start=1) if line)
    first = list(itertools.islice(lines, 20))
    header = re.fullmatch(rb"(\d+)\s+(\d+)", first[0][1]) if first else None
    first = first[1:] if header else first
    sizes = [len(vector) for _, line in first if (vector := _vector(line)) is not None]
    if not sizes:
        raise UserError(
            f"{path} is not a GloVe or fastText text file, whose lines hold a word in UTF-8 and "
            "then numbers; in place of a binary file (.bin), give its .vec, .txt, .gz or .zip"
        )
    size = statistics.mode(sizes)
    if header and int(header[2]) != size:
        raise UserError(f"{path}: the header promises {int(header[2])} numbers a word, not {size}")

    vectors: dict[str, np.ndarray] = {}
    bad_lines, undecodable, count = [], 0, 0
    for count, (number, line) in enumerate(itertools.chain(first, lines), start=1):
        try:
            word = unicodedata.normalize("NFC", line.partition(b" ")[0].decode()[:_LONGEST_WORD])
        except UnicodeDecodeError:  # word2vec cuts long words, even in the middle of a character.
            undecodable += 1
            continue
        if (word in wanted or count <= and_first) and word not in vectors:
            if (vector := _vector(line)) is not None and len(vector) == size:
                vectors[word] = vector
            elif vector is not None or len(line.split()) <= size + 1:
                bad_lines.append(number)  # Else the word has a space in it, as ". . ." has.

    expected = f"a word and {size} finite numbers"
    if len(bad_lines) > _MAX_BAD_LINES:
        more = len(bad_lines) - 1
        raise UserError(f"{path}, line {bad_lines[0]} and {more:,} more: expected {expected}")
    if bad_lines:
        _log.warning("warning: %s: skipped lines %s, which are not %s", path, bad_lines, expected)
    if undecodable:
        _log.warning("warning: %s: skipped %d words that are not UTF-8", path, undecodable)
    if header and count < int(header[1]):
        _log.warning(
            "warning: %s has %d of the %d words in its header", path, count, int(header[1])
        )
    return vectors, size


def _lines(path: Path, size: int) -> Iterator[bytes]:
    """Yields bytes, which split at ASCII spaces alone: GloVe has tokens with no-break spaces."""
    with reporting_damage(path):
        stored = _zip_member(path, size) if path.suffix.lower() == ".zip" else path
        with stored.open("rb") as file, unpacked(file, path) as lines:
            yield from (x.removeprefix(codecs.BOM_UTF8).replace(b"\t", b" ").strip() for x in lines)


def _zip_member(path: Path, size: int) -> zipfile.Path:
    """Picks an archive's only vector file, or the one with `size` in its name, as in "300d"."""
    archive = zipfile.ZipFile(path)
    names = [x for x in archive.namelist() if not re.search("(?i)(^|/)(__MACOSX/|readme|licen)", x)]
    names = [name for name in names if name.endswith((".txt", ".vec"))] or names
    chosen = [name for name in names if len(names) == 1 or re.search(rf"(?<!\d){size}d", name)]
    if len(chosen) != 1:
        raise UserError(
            f"{path} holds {', '.join(names)}; unpack the one you want, "
            "or set model.embedding_size to the size in its name"
        )
    return zipfile.Path(archive, chosen[0])


def _vector(line: bytes) -> np.ndarray | None:
    """Parses all that follows a line's first word, or returns None unless it is finite numbers."""
    try:
        vector = np.array(line.split()[1:], np.float32)
    except ValueError:
        return None
    return vector if len(vector) and np.isfinite(vector).all() else None
