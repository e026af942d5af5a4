"""Where the time goes in one fold of MOV_EN, long to short, with four stages and no cache.

python experiments/one_fold.py
"""

import collections
import tempfile
import time
from collections.abc import Callable

from cells import Table, print_table

from lengthxfer import console


def measure(name: str) -> dict[str, float]:
    started, seconds = time.monotonic(), collections.Counter(compilation=0.0)
    import jax

    from lengthxfer.flags import load_config
    from lengthxfer.tasks import transfer
    from lengthxfer.training import loop

    def note_compilation(event: str, duration: float, **_: object) -> None:
        if event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
            seconds["compilation"] += duration
            seconds["programs"] += event.endswith("backend_compile_duration") and duration > 0.5

    def timed(part: str, method: Callable) -> Callable:
        def run(*arguments: object) -> object:
            before = time.monotonic() - seconds["compilation"]
            result = method(*arguments)
            seconds[part] += time.monotonic() - seconds["compilation"] - before
            return result

        return run

    jax.monitoring.register_event_duration_secs_listener(note_compilation)
    loop._Loop._validate = timed("validation", loop._Loop._validate)
    loop._Loop._save = timed("checkpoints", loop._Loop._save)
    config = load_config(name)
    config.data.direction, config.train.folds = "long_to_short", 1
    with tempfile.TemporaryDirectory() as folder:
        results = transfer.run(config, folder)
    scores = {key: results[key] for key in ("steps", "accuracy", "auc")}
    return {"seconds in all": time.monotonic() - started, **seconds, **scores}


if __name__ == "__main__":
    console.set_up_process()
    print_table(["", ""], Table("one_fold").cell(measure, "mov_en").items())
