"""Table 3 of Amplayo, Lim and Hwang (2019)."""

_COLUMNS = (
    ("mov_en", "polarity", "accuracy"),
    ("res_en", "polarity", "accuracy"),
    ("res_en", "fine", "accuracy"),
    ("res_en", "fine", "rmse"),
    ("mov_ko", "polarity", "accuracy"),
    ("mov_ko", "fine", "accuracy"),
    ("mov_ko", "fine", "rmse"),
)
_ROWS = {
    ("long_to_short", "cnn"): (0.728, 0.750, 0.388, 1.440, 0.600, 0.228, 1.678),
    ("long_to_short", "cnnx2"): (0.735, 0.756, 0.401, 1.431, 0.603, 0.228, 1.674),
    ("long_to_short", "scl"): (0.640, 0.685, 0.340, 1.857, 0.438, 0.208, 1.754),
    ("long_to_short", "neuscl"): (0.645, 0.665, 0.373, 1.765, 0.428, 0.203, 1.709),
    ("long_to_short", "scl_cnn"): (0.710, 0.788, 0.390, 1.280, 0.578, 0.230, 1.811),
    ("long_to_short", "neuscl_cnn"): (0.730, 0.798, 0.425, 1.444, 0.600, 0.230, 1.683),
    ("long_to_short", "milnet"): (0.757, 0.785, 0.400, 1.426, 0.620, 0.212, 1.685),
    ("long_to_short", "bagged_cnn"): (0.767, 0.765, 0.468, 1.190, 0.625, 0.245, 1.614),
    ("long_to_short", "letranets"): (0.795, 0.863, 0.502, 1.081, 0.652, 0.265, 1.591),
    ("short_to_long", "cnn"): (0.758, 0.780, 0.390, 1.374, 0.552, 0.453, 0.973),
    ("short_to_long", "cnnx2"): (0.763, 0.784, 0.396, 1.372, 0.559, 0.460, 0.960),
    ("short_to_long", "scl"): (0.700, 0.738, 0.343, 1.361, 0.488, 0.220, 1.568),
    ("short_to_long", "neuscl"): (0.725, 0.725, 0.385, 1.251, 0.480, 0.245, 1.546),
    ("short_to_long", "scl_cnn"): (0.720, 0.753, 0.403, 1.190, 0.555, 0.345, 1.250),
    ("short_to_long", "neuscl_cnn"): (0.783, 0.778, 0.448, 1.366, 0.568, 0.460, 0.885),
    ("short_to_long", "masm_cnn"): (0.570, 0.600, 0.235, 2.322, 0.543, 0.045, 1.658),
    ("short_to_long", "bagged_cnn"): (0.792, 0.838, 0.438, 1.224, 0.585, 0.465, 0.865),
    ("short_to_long", "letranets"): (0.810, 0.858, 0.478, 1.138, 0.625, 0.493, 0.802),
}


def published_scores(model: str, data: str, direction: str, labels: str) -> dict[str, float]:
    """The paper's test scores by metric; empty where it has none."""
    cells = zip(_COLUMNS, _ROWS.get((direction, model), ()), strict=False)
    return {column[2]: value for column, value in cells if column[:2] == (data, labels)}
