"""What the encoder costs in a training step. Run nothing beside it.

python -m experiments.encoder_paper.timing
"""

import statistics
import time
from collections.abc import Callable

import jax
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config
from experiments.common.tables import print_table
from experiments.common.training import cached
from experiments.encoder_paper.paper import DOUBLE, PLAIN, SAME, SMALL_BERT_TRAINING
from experiments.speed.workloads.steps import method_on_first_device
from lengthxfer.tasks import classify
from lengthxfer.training.compilation_cache import keep_compiled_programs

_WORD_MODELS = {"LSTM": "lstm", "Encoder-LSTM": "encoder_lstm", "CNN": "conv_pool_cnn"}
_BERT = {"config": "finetune_small_bert", "data.name": "imdb"} | SMALL_BERT_TRAINING
MODELS = {
    "words": {title: {"config": "imdb", "model.name": x} for title, x in _WORD_MODELS.items()},
    "bert": {
        PLAIN: _BERT,
        SAME: _BERT | {"model.conv_pool_layers": 1},
        DOUBLE: _BERT | {"model.conv_pool_layers": 1, "data.max_length": 1028},
    },
}
STEPS, TURNS = {"words": 64, "bert": 8}, 5
_BATCHES_TO_PICK_FROM = 1024


def timer(config: ConfigDict, steps: int) -> Callable[[], float]:
    """Returns a function that trains on some batches, and gives the seconds of a step."""
    method = method_on_first_device(config, classify.load_data(config).splits)
    trainer, params = method.trainer, method.initial_params(0, jax.random.key(config.seed))
    fold = method.batches(0)
    # Evenly spaced by length, since a few random batches may miss the longest, which cost most.
    batches = [fold.training(0, step) for step in range(_BATCHES_TO_PICK_FROM)]
    batches.sort(key=lambda batch: sum(x.size for x in jax.tree.leaves(batch)))
    stride = len(batches) // steps
    batches = batches[stride // 2 :: stride]

    def seconds() -> float:
        state = trainer.start_stage(0, params, jax.random.key(0))
        started = time.perf_counter()
        for batch in batches:
            state, _ = trainer.step_fns[0](state, trainer.devices.distribute(batch))
        jax.block_until_ready(state)
        return (time.perf_counter() - started) / steps

    seconds()  # Compiles.
    return seconds


@cached("encoder_timing")
def step_times(family: str, *configs: ConfigDict) -> dict[str, list[float]]:
    """Times steps in milliseconds. The models take turns, so that noise slows all alike."""
    keep_compiled_programs()
    models = zip(MODELS[family], configs, strict=True)
    timers = {model: timer(config, STEPS[family]) for model, config in models}
    turns = [{model: 1000 * each() for model, each in timers.items()} for _ in range(TURNS)]
    return {model: [turn[model] for turn in turns] for model in timers}


def main() -> None:
    script.parser().parse_args()
    for family, models in MODELS.items():
        rows = [
            [model, f"{statistics.median(x):,.0f}", f"{min(x):,.0f} to {max(x):,.0f}"]
            for model, x in step_times(family, *map(make_config, models.values())).items()
        ]
        print_table(["A step on IMDb", "Milliseconds", "Range"], rows)


if __name__ == "__main__":
    script.start(main)
