"""Peak memory of pretraining from a cold start, on a corpus and on one ten times as large.

python -m experiments.speed.corpus_memory

The model is tiny and takes two steps, so that the data's share shows.
"""

import itertools
import tempfile
from pathlib import Path

from ml_collections import ConfigDict

from experiments.common import script
from experiments.common.configs import changed, make_config
from experiments.common.costs import run_cost
from experiments.common.tables import print_table
from experiments.common.training import cached
from lengthxfer.data.corpus import Corpus

BASE = "pretrain_small_bert"
TINY = {"model.layers": 1, "model.hidden_size": 20, "train.steps": 2, "data.held_out_rows": 16}
FILES, PASSAGES_IN_A_FILE = (10, 100), 200


@cached("corpus_memory")
def measure(config: ConfigDict, files: int) -> dict[str, float]:
    """Pretrains on some files of passages from the config's corpus."""
    passages = itertools.cycle(Corpus(config.data.name).passages("train"))
    with tempfile.TemporaryDirectory() as folder:
        for index in range(files):
            text = "\n".join(itertools.islice(passages, PASSAGES_IN_A_FILE))
            Path(folder, f"{index}.txt").write_text(text, "utf-8")
        on_files = changed(config, {"data.name": folder})
        results, cost = run_cost(BASE, on_files, cache=f"{folder}/.cache")
    return {"corpus_tokens": results["corpus_tokens"], **cost}


def main() -> None:
    script.parser().parse_args()
    found = [measure(make_config({"config": BASE} | TINY), files) for files in FILES]
    rows = [[f"{x['corpus_tokens'] / 1e6:.0f}", f"{x['peak_gigabytes']:.2f}"] for x in found]
    print_table(["Tokens, millions", "Peak GB"], rows)


if __name__ == "__main__":
    script.start(main)
