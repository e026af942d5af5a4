import numpy as np
from scipy import sparse

from lengthxfer.methods.baselines.scl import projection


def test_the_projection_is_zero_beyond_the_rank_of_the_predictors():
    random = np.random.default_rng(0)
    others, pivots = ((random.random((40, size)) < 0.4).astype(float) for size in (6, 2))
    found = projection(sparse.csr_matrix(others), sparse.csr_matrix(np.tile(pivots, 2)), seed=0)
    assert found.any(axis=0).tolist() == [True, True, False, False]
