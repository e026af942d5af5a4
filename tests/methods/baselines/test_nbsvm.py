import numpy as np
import pytest
from scipy import sparse

from lengthxfer.errors import UserError
from lengthxfer.methods.baselines.linear import LogCountRatio
from lengthxfer.tasks import report
from tests import toys


def test_features_are_scaled_by_the_log_count_ratio():
    features = sparse.csr_matrix([[1.0, 1, 0], [1, 0, 0], [0, 1, 1]])
    ratios = np.log((np.array([3, 2, 1]) / 6) / (np.array([1, 2, 2]) / 5))
    scaled = LogCountRatio().fit_transform(features, np.array([1, 1, 0]))
    np.testing.assert_allclose(scaled.toarray(), features.toarray() * ratios)


def test_it_is_a_baseline_of_the_classify_task_that_reads_every_word(tmp_path):
    texts, labels = toys.raw_reviews(90)
    texts = [f"{'The film and the plot. ' * 3}{text}" for text in texts]
    file = toys.write_table(tmp_path / "a.csv", text=texts, label=labels)
    settings = {"data.name": file, "model.name": "nbsvm", "data.max_length": 8}
    results = toys.run(toys.task_config("classify", settings), tmp_path / "run")
    assert results["accuracy"] == 1
    assert "Cut to" not in report.summarise(results)
    with pytest.raises(UserError, match="can't be saved"):
        toys.run(toys.task_config("classify", settings), tmp_path / "run", save_model=True)
