"""Peak memory of pretraining from a cold start, on a corpus and on one ten times as large.

The model is tiny and takes two steps, so that the data's share shows.

    python experiments/corpus_memory.py
"""

import itertools
import os
import tempfile
from pathlib import Path

from cells import Table, cost, print_table, run

from lengthxfer.data.books import Corpus

TINY = {"model.layers": 1, "model.hidden_size": 20, "train.steps": 2, "data.held_out_rows": 16}


def measure(files: int, passages: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LENGTHXFER_CACHE"] = f"{folder}/.cache"
        endless = itertools.cycle(passages)
        for index in range(files):
            Path(folder, f"{index}.txt").write_text(
                "\n".join(itertools.islice(endless, 200)), "utf-8"
            )
        results, workdir = run("pretrain_small_bert", TINY | {"data.name": folder})
    return {"corpus_tokens": results["corpus_tokens"], **cost(workdir)}


if __name__ == "__main__":
    books, table = list(Corpus("books").passages("train")), Table("corpus_memory")
    cells = [table.cell(lambda files: measure(files, books), files) for files in (10, 100)]
    print_table(list(cells[0]), [list(cell.values()) for cell in cells])
