"""A pretrained transformer's tokeniser and input embeddings, used as word vectors."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lengthxfer.errors import UserError
from lengthxfer.pretrained.hub import model_file, read_tensors
from lengthxfer.storage import file_sha256
from lengthxfer.text.subwords import parse_tokenizer, token_ids

_TABLE_NAMES = ("word_embeddings.weight", "embed_tokens.weight", "wte.weight", "shared.weight")
_DEVIATION = 0.2  # Of an entry, near that of the vectors which the CNN was designed for.


class SubwordVectors:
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
        self._tokenizer: Any = parse_tokenizer(content, self._tokenizer_path)
        self._size = size

    def tokenize(self, texts: Sequence[str]) -> list[list[str]]:
        spell = self._tokenizer.id_to_token
        return [list(map(spell, ids.tolist())) for ids in token_ids(self._tokenizer, texts)]

    def lookup(self, tokens: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
        table = self._table()
        rows = table[[self._tokenizer.token_to_id(token) for token in tokens]]
        return dict(zip(tokens, rows, strict=True)), table.shape[1]

    def lookup_words(self, tokens: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
        """A word's vector is the mean of its subwords'."""
        table = self._table()
        # Byte-level tokenisers spell a word inside a text with the space before it.
        pieces = zip(
            tokens, token_ids(self._tokenizer, [f" {word}" for word in tokens]), strict=True
        )
        return {word: table[ids].mean(axis=0) for word, ids in pieces if len(ids)}, table.shape[1]

    def with_trained(self, trained: Mapping[str, np.ndarray]) -> tuple[Any, np.ndarray]:
        table = self._table()
        table[list(map(self._tokenizer.token_to_id, trained))] = list(trained.values())
        return self._tokenizer, table

    def _table(self) -> np.ndarray:
        tables = read_tensors(self._weights_path, lambda name: name.endswith(_TABLE_NAMES))
        table = next(iter(tables.values()), np.empty(0))
        if len(table) < self._tokenizer.get_vocab_size():
            raise UserError(f"{self._weights_path} has no table with a vector for every token")
        return reduce_table(table, self._size)

    def checksums(self) -> dict[str, str]:
        return {
            "tokenizer": file_sha256(self._tokenizer_path),
            "vectors": file_sha256(self._weights_path),
        }


def reduce_table(table: np.ndarray, size: int) -> np.ndarray:
    """A table's first `size` principal components, scaled together. Centres `table` in place."""
    table -= table.mean(axis=0, dtype=np.float64).astype(table.dtype)
    variances, axes = np.linalg.eigh((table.T @ table).astype(np.float64) / len(table))
    variances, axes = variances[::-1][:size], axes[:, ::-1][:, :size]
    # An axis may come back with either sign; settle it, so that machines agree.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    projection = axes * signs * _DEVIATION / np.sqrt(variances.mean())
    reduced: np.ndarray = table @ projection.astype(table.dtype)
    return reduced
