import io

import numpy as np
from matplotlib.figure import Figure

from lengthxfer.commands.scorecard import Scorecard, plot_accuracy_by_length


def test_each_band_of_lengths_gets_wilsons_interval(monkeypatch):
    card, figures = Scorecard(["a", "b"]), []
    for predicted, words in [(0, 5)] * 8 + [(1, 5)] * 2 + [(0, 30)] * 2:
        card.add(0, predicted, words)
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    plot_accuracy_by_length(card.scores(), io.BytesIO(), "png")
    intervals = np.array(figures[0].axes[0].collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(intervals, [[0.490, 0.943], [0.342, 1]], atol=1e-3)
