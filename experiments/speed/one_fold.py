"""Where the time goes in one fold of MOV_EN, long to short, with nothing compiled yet.

python -m experiments.speed.one_fold
"""

import dataclasses
import tempfile
import time

from etils import epath
from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import make_config, paper_recipe
from experiments.common.tables import print_table
from experiments.common.training import cached

ROW = paper_recipe("mov_en") | {"data.direction": "long_to_short", "train.folds": 1}
PARTS = ("compilation", "validation", "checkpoints")
_COMPILING, _LOWERING = "backend_compile_duration", "jaxpr_to_mlir_module_duration"
_SAVING = "/jax/orbax/write/async/blocking_duration_secs"  # The rest runs beside training.
_LARGE_PROGRAM_SECONDS = 0.5


@cached("one_fold")
def measure(config: ConfigDict) -> dict[str, float]:
    """Trains and scores the fold. JAX and Orbax report compiling and saving as events."""
    started, spent = time.monotonic(), dict.fromkeys([*PARTS, "programs"], 0)
    import jax  # A user waits for these imports too.

    from lengthxfer.evaluation import metrics
    from lengthxfer.fitting.fit import build_method, fit
    from lengthxfer.tasks import transfer
    from lengthxfer.training import loop

    def note_event(event: str, seconds: float, **_: object) -> None:
        if event.endswith((_COMPILING, _LOWERING)):
            spent["compilation"] += seconds
            spent["programs"] += event.endswith(_COMPILING) and seconds > _LARGE_PROGRAM_SECONDS
        elif event == _SAVING:
            spent["checkpoints"] += seconds

    def timed_validation(*arguments: object) -> dict[str, float]:
        before = time.monotonic() - spent["compilation"]
        scores = plan.validate(*arguments)
        spent["validation"] += time.monotonic() - spent["compilation"] - before
        return scores

    jax.monitoring.register_event_duration_secs_listener(note_event)
    data = transfer.load_data(config)
    method = build_method(config, data.splits)
    with tempfile.TemporaryDirectory() as folder:
        plan = method.plan(0, epath.Path(folder))
        loop.train(method.trainer, dataclasses.replace(plan, validate=timed_validation))
        model = fit(config, data.splits, folder, 0, method)  # It only restores the fold.
    probabilities = model.probabilities(data.splits.segmented(data.scored.texts))
    scores = {"steps": model.history.steps} | metrics.score(probabilities, data.scored.labels)
    return {"seconds in all": time.monotonic() - started, **spent, **scores}


def main() -> None:
    script.parser().parse_args()
    found = measure(make_config(ROW))
    whole = f"{found['steps']:,}", f"{found['seconds in all']:.0f} s"
    print_table(
        ["Steps", "In all", *map(str.capitalize, PARTS)],
        [[*whole, *(f"{found[part]:.1f} s" for part in PARTS)]],
    )


if __name__ == "__main__":
    script.start(main)
