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
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lengthxfer.batching.documents import Bucketed, Document
from lengthxfer.batching.packing import PackedBatch, packed_batches
from lengthxfer.batching.sequences import Sequences
from lengthxfer.errors import UserError
from lengthxfer.models.bert import Bert
from lengthxfer.models.transformer import BertConfig, BertLayer
from lengthxfer.ops.products import has_fast_bfloat16, true_float32
from lengthxfer.pretrained.projection import project
from lengthxfer.storage import cache_folder, fingerprint
from lengthxfer.terminal import progress_bar
from lengthxfer.text.tokens import even_windows

_WAIT_SECONDS = 120  # For another run's write.
_TOKENS_IN_A_BATCH = 512  # On a CPU.
_BATCHES_AT_ONCE = 2  # Between its products, one batch leaves cores idle.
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
                contextlib.closing(sqlite3.connect(self._path, timeout=_WAIT_SECONDS)) as database,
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
        half_precision: It multiplies in bfloat16 where that is faster, and tokens' states are
            float16.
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
            return jax.device_put(np.asarray(array, jnp.bfloat16) if is_rounded else array)

        on_host = {name: params[name] for name in ("tokens", "projection") if name in params}
        return dict(jax.tree.map_with_path(placed, params | dict.fromkeys(on_host))) | on_host

    @property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype("<f2" if self.half_precision and not self.pooled else "<f4")

    def _encoded(
        self, params: dict[str, Any], keys: Sequence[bytes], *, shown: bool
    ) -> Iterator[list[tuple[bytes, bytes]]]:
        """Yields some windows with their states' bytes, a batch at a time."""
        ids, config = list(map(_ids, keys)), self.config
        budget = _TOKENS_IN_A_BATCH * (1 if jax.default_backend() == "cpu" else _ACCELERATOR_FACTOR)
        # Other layouts would make a text's states depend on its place in the row.
        shares_rows = config.is_original and not config.conv_pool_layers
        batches = packed_batches(list(map(len, ids)), budget, config.max_length, shares_rows)

        @true_float32()
        def encode(batch: PackedBatch) -> list[tuple[bytes, bytes]]:
            states = self._states(params, batch.sequences(ids), shares_rows)
            contents = (each.astype(self._dtype).tobytes() for each in states)
            return list(zip((keys[i] for row in batch.rows for i in row), contents, strict=True))

        total, threads = sum(map(len, ids)), ThreadPoolExecutor(_BATCHES_AT_ONCE)
        try:
            with progress_bar("Encoding", total, "tokens", shown=shown and bool(keys)) as progress:
                for found in threads.map(encode, batches):
                    yield found
                    progress.update(sum(len(_ids(key)) for key, _ in found))
        finally:
            threads.shutdown(cancel_futures=True)

    def _windows(self, segment: Any) -> Iterator[bytes]:
        for window in even_windows(np.asarray(segment) - 1, self.config.max_length - 2):
            yield np.concatenate([[self.cls], window, [self.sep]]).astype("<i4").tobytes()

    def _states(
        self, params: dict[str, Any], texts: Sequences, is_packed: bool
    ) -> list[np.ndarray]:
        """Returns the states [positions, H] of each text in a batch, or their mean."""
        texts = texts if is_packed else texts.replace(segment_ids=None)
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
        hidden_BxKxH, mask_BxK = embed(inputs, texts.replace(ids=own_ids))
        mask_BxK = texts.segment_ids if is_packed else mask_BxK
        for index in range(one_by_one):
            hidden_BxKxH = apply_layer(params[f"layer_{index}"], hidden_BxKxH, mask_BxK)
        hidden_BxKxH, mask_BxK = jax.device_get((hidden_BxKxH, mask_BxK))
        states = [
            hidden_KxH[ids_K == text].astype(np.float32, copy=False)
            for hidden_KxH, ids_K in zip(hidden_BxKxH, mask_BxK, strict=True)
            for text in range(1, 1 + int(ids_K.max()))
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


def _ids(key: bytes) -> np.ndarray:
    return np.frombuffer(key, "<i4")
