import json

import numpy as np

from lengthxfer.sweeps import plot, tables
from lengthxfer.sweeps.cells import Cell
from tests import toys


def test_a_pretraining_sweep_shows_its_scores_and_its_curves(tmp_path):
    cells = []
    for layers, name, seed in [
        (x, y, z) for x in (1, 2, 4) for y in ("$a$", "$_$") for z in (0, 1)
    ]:
        settings = {"model.layers": layers, "data.name": name, "seed": seed}
        cells.append(cell := Cell(toys.task_config("pretrain", settings), tmp_path / "cells"))
        cell.write({"mlm_loss": 8 / layers + seed, "tokens": 400, **vars(cell.record)})
        (workdir := cell.record.workdir_in(tmp_path / "runs")).mkdir(parents=True)
        lines = [{"step": x, "loss": 9 - x, "tokens_per_second": 100 / layers} for x in range(1, 5)]
        (workdir / "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    arguments = tables.summarise(cells), cells, tmp_path / "runs"
    scores, by_tokens, by_time = plot.draw(*arguments).axes
    assert (scores.get_xlabel(), len(scores.containers)) == ("model.layers", 2)
    means, _, (bars,) = scores.containers[0]
    np.testing.assert_allclose(means.get_ydata().astype(float), [8.5, 4.5, 2.5])
    np.testing.assert_allclose(np.diff(bars.get_segments()[0][:, 1]), 2 * 0.5**0.5)
    np.testing.assert_allclose(by_tokens.lines[-1].get_data(), [[100, 200, 300, 400], [8, 7, 6, 5]])
    np.testing.assert_allclose(by_time.lines[-1].get_xdata(), [4, 8, 12, 16])
    plot.write(*arguments, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
