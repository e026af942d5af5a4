import io

import numpy as np
from matplotlib.figure import Figure

from lengthxfer.commands.evaluate import plot_scores
from lengthxfer.evaluation.scorecard import Scorecard


def test_each_band_of_lengths_gets_wilsons_interval(monkeypatch):
    card, figures = Scorecard(["a", "b"], multi_label=False, ratings=None), []
    for predicted, words in [(0, 5)] * 8 + [(1, 5)] * 2 + [(0, 30)] * 2:
        card.add(np.array([0]), np.eye(2)[[predicted]], ["a " * words])
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    plot_scores(card.scores(), io.BytesIO(), "png")
    intervals = np.array(figures[0].axes[0].collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(intervals, [[0.490, 0.943], [0.342, 1]], atol=1e-3)
