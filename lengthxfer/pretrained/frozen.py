"""The layers of a pretrained BERT that never train. They read each segment once, on its own.

What comes out takes the place of word vectors: one row for a segment, the mean of its
tokens' states, or, under a CNN or under layers that are tuned, one row for each token.
"""

import contextlib
import dataclasses
import functools
import hashlib
import io
import logging
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lengthxfer.batching.documents import Bucketed, Document
from lengthxfer.batching.sequences import Sequences, batch_sequences
from lengthxfer.errors import UserError
from lengthxfer.models.bert import Bert
from lengthxfer.models.transformer import BertConfig, BertLayer
from lengthxfer.ops.products import has_fast_bfloat16, true_float32
from lengthxfer.pretrained.projection import project
from lengthxfer.storage import cache_folder, fingerprint
from lengthxfer.terminal import progress_bar
from lengthxfer.text.tokens import even_windows

_WAIT_SECONDS = 120  # For another run's write.
_TOKENS_IN_A_BATCH = 1024  # On a CPU.
_ACCELERATOR_FACTOR = 16
_MOST_BYTES_IN_MEMORY = 1 << 30  # More states than this go to a temporary file, which is mapped.
_log = logging.getLogger(__name__)


class FeatureCache:
    """Keeps a frozen encoder's outputs on disk, by the hash of their tokens."""

    def __init__(self, encoder: object) -> None:
        """`encoder` is a JSON value with everything but the tokens that the outputs depend on."""
        self._path = cache_folder() / "features" / f"{fingerprint(encoder)}.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value)")

    def missing(self, keys: Iterable[bytes]) -> list[bytes]:
        query = "SELECT 1 FROM features WHERE key = ?"
        with self._transaction() as database:
            return [key for key in keys if not database.execute(query, [_hashed(key)]).fetchone()]

    def get(self, keys: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Yields each key with its outputs' bytes. None may be missing."""
        query = "SELECT value FROM features WHERE key = ?"
        with self._transaction() as database:
            for key in keys:
                yield key, database.execute(query, [_hashed(key)]).fetchone()[0]

    def put(self, features: Iterable[tuple[bytes, bytes]]) -> None:
        rows = [(_hashed(key), value) for key, value in features]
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


@dataclasses.dataclass(frozen=True)
class FrozenBert:
    """Encodes segments with the lower layers of a BERT.

    Attributes:
        config: With as many layers as are frozen.
        cls, sep: The tokeniser's ids of the two tokens that frame a segment.
        pooled: One row for a segment, and not for each token.
        half_precision: Its states are float16, and it multiplies in bfloat16 where that is faster.
    """

    config: BertConfig
    cls: int
    sep: int
    pooled: bool
    half_precision: bool = False

    @property
    def layout(self) -> Bucketed:
        """The layout that suits the documents that `read` returns, unless a CNN reads them."""
        return Bucketed(narrowest=1 if self.pooled else 16)

    def arithmetic(self) -> list[str | None]:
        """What else the outputs depend on, for a cache's key. Nothing for float32 on a CPU."""
        found = [jax.default_backend(), self.config.dtype]
        found += ["half", str(has_fast_bfloat16())] if self.half_precision else []
        return [] if found == ["cpu", "float32"] else [*found, jax.default_matmul_precision.value]

    def read(
        self,
        params: dict[str, Any],
        documents: Sequence[Document],
        cache: FeatureCache | None = None,
    ) -> tuple[list[Document], np.ndarray]:
        """Encodes documents of token ids. Returns documents of row numbers, and those rows.

        A segment beyond the model's limit is read in even windows. Row 0 stands for padding.
        If `params` has a "projection", the rows have gone through it.
        """
        keys = [[list(self._windows(segment)) for segment in each] for each in documents]
        distinct = list(dict.fromkeys(key for each in keys for segment in each for key in segment))
        states: Iterable[tuple[bytes, bytes]]
        if cache:
            shown = _log.isEnabledFor(logging.INFO)
            for batch in self._encoded(params, cache.missing(distinct), shown=shown):
                cache.put(batch)
            states = cache.get(distinct)  # In one order, whatever the cache held before.
        else:
            states = (x for batch in self._encoded(params, distinct, shown=False) for x in batch)

        size = hidden = self.config.hidden_size
        projection = params.get("projection")
        blocks = ((key, np.frombuffer(x, self._dtype).reshape(-1, hidden)) for key, x in states)
        if projection:
            size = projection["axes"].shape[1]
            blocks = ((key, project(x, **projection).astype(self._dtype)) for key, x in blocks)
        most_rows = len(distinct) if self.pooled else sum(len(_ids(key)) for key in distinct)
        rows_of, table = _table(blocks, self._dtype, size, most_rows)
        return [
            [np.concatenate([rows_of[key] for key in segment]) for segment in each] for each in keys
        ], table

    def mean_states(
        self, params: dict[str, Any], segments: Sequence[np.ndarray], cache: FeatureCache | None
    ) -> np.ndarray:
        """Returns [segments, H], of as many tokens of each segment as fit in the model."""
        fitting = [ids[: self.config.max_length - 2] for ids in segments]
        (rows,), states = self.read(params, [fitting], cache)
        return np.asarray(states[np.concatenate(rows)])

    def on_device(self, params: dict[str, Any]) -> dict[str, Any]:
        """Puts weights on the device, except the token vectors, of which a batch needs few."""
        rounds = self.half_precision and has_fast_bfloat16()

        def placed(path: Any, array: Any) -> jax.Array:
            is_rounded = rounds and path[-1].key == "kernel" and array.ndim == 2
            return jnp.asarray(np.asarray(array, jnp.bfloat16) if is_rounded else array)

        on_host = {name: params[name] for name in ("tokens", "projection") if name in params}
        return dict(jax.tree.map_with_path(placed, params | dict.fromkeys(on_host))) | on_host

    @property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype("<f2" if self.half_precision else "<f4")

    def _encoded(
        self, params: dict[str, Any], keys: Sequence[bytes], *, shown: bool
    ) -> Iterator[list[tuple[bytes, bytes]]]:
        """Yields some windows with their states' bytes, a batch at a time."""
        total = sum(len(_ids(key)) for key in keys)
        with progress_bar("Encoding", total, "tokens", shown=shown and bool(keys)) as progress:
            for members, rows, length in _batches(keys):
                states = self._states(params, members, rows, length)
                contents = (each.astype(self._dtype).tobytes() for each in states)
                yield list(zip(members, contents, strict=True))
                progress.update(sum(len(_ids(key)) for key in members))

    def _windows(self, segment: Any) -> Iterator[bytes]:
        for window in even_windows(np.asarray(segment) - 1, self.config.max_length - 2):
            yield np.concatenate([[self.cls], window, [self.sep]]).astype("<i4").tobytes()

    def _states(
        self, params: dict[str, Any], members: Sequence[bytes], rows: int, length: int
    ) -> list[np.ndarray]:
        ids = [_ids(key) for key in [*members, *[b""] * (rows - len(members))]]
        texts = batch_sequences(ids, min(length, self.config.max_length))
        # Only the batch's token vectors go to the device.
        inputs = params | {
            "tokens": {"embedding": params["tokens"]["embedding"][texts.ids.ravel()]}
        }
        inputs.pop("projection", None)
        own_ids = np.arange(texts.ids.size, dtype=np.int32).reshape(texts.ids.shape)
        # BERT's layers are all alike, so one compiled layer serves. Others are compiled whole.
        one_by_one = self.config.layers if self.config.is_original else 0
        if one_by_one:
            inputs = {name: each for name, each in inputs.items() if not name.startswith("layer_")}
        embed, apply_layer = _compiled(self.config, self.config.layers - one_by_one)
        with true_float32():
            hidden_BxKxH, mask_BxK = embed(inputs, texts.replace(ids=own_ids))
            for index in range(one_by_one):
                hidden_BxKxH = apply_layer(params[f"layer_{index}"], hidden_BxKxH, mask_BxK)
        hidden_BxKxH, mask_BxK = jax.device_get((hidden_BxKxH, mask_BxK))
        states = [
            hidden_BxKxH[row][mask_BxK[row]].astype(np.float32) for row in range(len(members))
        ]
        return [each.mean(axis=0) for each in states] if self.pooled else states


def _table(
    states: Iterable[tuple[bytes, np.ndarray]], dtype: np.dtype[Any], size: int, most_rows: int
) -> tuple[dict[bytes, np.ndarray], np.ndarray]:
    """Returns each key's rows, and a table [rows, size] of a zero row and then all the states."""
    row_bytes, rows_of = size * dtype.itemsize, {}
    fits = most_rows * row_bytes <= _MOST_BYTES_IN_MEMORY
    with io.BytesIO() if fits else tempfile.TemporaryFile() as file:
        file.write(bytes(row_bytes))
        for key, block in states:
            rows_of[key] = file.tell() // row_bytes + np.arange(len(block))
            file.write(block.tobytes())
        file.flush()
        if isinstance(file, io.BytesIO):
            return rows_of, np.frombuffer(file.getvalue(), dtype).reshape(-1, size)
        return rows_of, np.memmap(file, dtype, "r").reshape(-1, size)


@functools.cache
def _compiled(config: BertConfig, layers: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Compiles the embedding with the first `layers` layers, and one layer on its own."""

    def embed(params: dict[str, Any], texts: Sequences) -> Any:
        lower = dataclasses.replace(config, layers=layers, vocabulary_size=texts.ids.size)
        return Bert(lower).apply({"params": params}, texts)

    def apply_layer(params: dict[str, Any], hidden_BxKxH: jax.Array, mask_BxK: jax.Array) -> Any:
        return BertLayer(config).apply({"params": params}, hidden_BxKxH, mask_BxK, None, False)

    return jax.jit(embed), jax.jit(apply_layer)


def _batches(keys: Sequence[bytes]) -> Iterator[tuple[list[bytes], int, int]]:
    """Yields windows of about one length, with their batch's rows and length."""
    budget = _TOKENS_IN_A_BATCH * (1 if jax.default_backend() == "cpu" else _ACCELERATOR_FACTOR)
    by_length = defaultdict(list)
    for key in keys:
        tokens = len(_ids(key))
        step = max(4, 2 ** (tokens - 1).bit_length() // 16)
        by_length[-(-tokens // step) * step].append(key)
    for length, group in sorted(by_length.items()):
        many, start = max(1, budget // length), 0
        while start < len(group):
            # A batch reads all the weights however small it is, so there is a size in between.
            fitting = [size for size in (many, many // 4) if size <= len(group) - start]
            rows = max(1, many // 16, *fitting)
            yield group[start : start + rows], rows, length
            start += rows


def _ids(key: bytes) -> np.ndarray:
    return np.frombuffer(key, "<i4")
