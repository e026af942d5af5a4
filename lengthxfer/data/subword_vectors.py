"""A pretrained transformer's tokeniser and input embeddings, used as word vectors."""

from collections.abc import Collection, Sequence
from pathlib import Path

import ml_dtypes  # noqa: F401  Teaches NumPy the bfloat16 of some checkpoints.
import numpy as np
import safetensors
import tokenizers

from lengthxfer.data.hub import model_file
from lengthxfer.errors import UserError
from lengthxfer.storage import file_sha256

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
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(self._tokenizer_path))
        except Exception as error:  # tokenizers raises bare Exceptions.
            raise UserError(f"{self._tokenizer_path} is not a tokeniser: {error}") from error
        # Some models ship a tokeniser that cuts or pads every text to 128 tokens.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._size = size

    def tokenize(self, texts: Sequence[str]) -> list[list[str]]:
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [list(map(self._tokenizer.id_to_token, each.ids)) for each in encodings]

    def lookup(self, tokens: Collection[str]) -> tuple[dict[str, np.ndarray], int]:
        table = _read_table(self._weights_path)
        if len(table) < self._tokenizer.get_vocab_size():
            raise UserError(f"{self._weights_path} has fewer vectors than its tokeniser has tokens")
        reduced = reduce_table(table, self._size)
        rows = reduced[[self._tokenizer.token_to_id(token) for token in tokens]]
        return dict(zip(tokens, rows, strict=True)), reduced.shape[1]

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


def _read_table(path: Path) -> np.ndarray:
    try:
        with safetensors.safe_open(path, "numpy") as weights:
            names = [name for name in weights.keys() if name.endswith(_TABLE_NAMES)]  # noqa: SIM118
            if not names:
                raise UserError(f"{path} has no table of token embeddings")
            return np.asarray(weights.get_tensor(names[0]), np.float32)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged: {error}") from error
