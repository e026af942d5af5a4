"""Two hand-written pieces against the library calls that they replace. Run nothing beside it.

python -m experiments.speed.hand_written [--scale 0.1]

Each pair takes turns on the same work, after a check that both give the same result.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from unittest import mock

import jax
import numpy as np
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config, paper_recipe
from experiments.common.tables import print_table
from experiments.common.training import cached
from experiments.speed.workloads.pretraining import BertPretraining
from lengthxfer.models import layers
from lengthxfer.pretrained.vectors import open_vectors
from lengthxfer.tasks import transfer
from lengthxfer.text.subwords import token_ids

TURNS, STEPS_IN_A_TURN = 5, 10
SIDES = ("hand-written", "library")


@cached("hand_written")
def dropout_masks(config: ConfigDict, scale: float) -> dict[str, list[float]]:
    """Times pretraining steps with `ops/random_masks.py`, and with JAX's own masks."""
    bert = BertPretraining(config)
    batches = bert.batches(max(1, round(STEPS_IN_A_TURN * scale)))
    fused, plain = bert.new_stepper(), bert.new_stepper()

    def jax_masks(keys_N: jax.Array, probability: float, shape: tuple[int, ...]) -> jax.Array:
        return jax.vmap(lambda key: jax.random.bernoulli(key, probability, shape))(keys_N)

    # A step is traced at its first call, and keeps the masks that it was traced with.
    with mock.patch.object(layers, "bernoulli_rows", side_effect=jax_masks) as replaced:
        expected = plain(batches[0])
    replaced.assert_called()
    np.testing.assert_allclose(fused(batches[0]), expected, rtol=1e-5)
    return in_turns(lambda: list(map(fused, batches)), lambda: list(map(plain, batches)))


@cached("hand_written")
def word_cache(config: ConfigDict, scale: float) -> dict[str, list[float]]:
    """Times tokenising the labelled texts' segments with `text/subwords.py`, and in one call."""
    splits = transfer.load_data(config).splits
    texts = splits.labelled.texts[: max(1, round(len(splits.labelled.texts) * scale))]
    segments = [segment for text in splits.segmented(texts) for segment in text]
    tokenizer = open_vectors(config.model.vectors, config.model.embedding_size).tokenizer

    def by_word() -> list[np.ndarray]:
        return list(token_ids(tokenizer, segments))

    def in_one_call() -> list[np.ndarray]:
        encodings = tokenizer.encode_batch_fast(segments, add_special_tokens=False)
        return [np.array(encoding.ids, np.int32) for encoding in encodings]

    np.testing.assert_equal(by_word(), in_one_call())
    return in_turns(by_word, in_one_call)


def in_turns(*sides: Callable[[], object]) -> dict[str, list[float]]:
    """Returns each side's seconds in each turn, by the clock and summed over all threads."""
    seconds = {f"{name} {kind}": [] for name in SIDES for kind in ("wall", "cpu")}
    for _ in range(TURNS):
        for name, side in zip(SIDES, sides, strict=True):
            wall, cpu = time.perf_counter(), time.process_time()
            side()
            seconds[f"{name} wall"].append(time.perf_counter() - wall)
            seconds[f"{name} cpu"].append(time.process_time() - cpu)
    return seconds


def summary(seconds: Mapping[str, list[float]]) -> list[str]:
    """Formats the medians over the turns, and the range of the ratio."""
    wall, cpu = (
        np.divide(seconds[f"library {kind}"], seconds[f"hand-written {kind}"])
        for kind in ("wall", "cpu")
    )
    return [
        " / ".join(f"{statistics.median(seconds[f'{name} wall']):.2f}" for name in SIDES),
        f"{np.median(wall):.2f}",
        f"{wall.min():.2f} to {wall.max():.2f}",
        f"{np.median(cpu):.2f}",
    ]


def main() -> None:
    parser = script.parser()
    parser.add_argument("--scale", type=float, default=1.0, help="of the work; only 1 is cached")
    scale = parser.parse_args().scale
    pieces = {
        "Fused dropout masks, small BERT's steps": (
            dropout_masks,
            {"config": "pretrain_small_bert", "model.dropout": 0.1},
        ),
        "Word cache, MOV_EN's long reviews": (
            word_cache,
            paper_recipe("mov_en") | {"data.direction": "long_to_short"},
        ),
    }
    rows = []
    for title, (cached_measure, row) in pieces.items():
        measure = cached_measure if scale == 1 else cached_measure.__wrapped__
        rows.append([title, *summary(measure(make_config(row), scale))])
    print_table(["", "Seconds, ours / library", "Times as fast", "Range", "In CPU time"], rows)


if __name__ == "__main__":
    script.start(main)
