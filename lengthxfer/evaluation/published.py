"""Table 3 of Amplayo, Lim and Hwang (2019), for the models implemented here."""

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
    ("long_to_short", "bagged_cnn"): (0.767, 0.765, 0.468, 1.190, 0.625, 0.245, 1.614),
    ("long_to_short", "letranets"): (0.795, 0.863, 0.502, 1.081, 0.652, 0.265, 1.591),
    ("short_to_long", "cnn"): (0.758, 0.780, 0.390, 1.374, 0.552, 0.453, 0.973),
    ("short_to_long", "cnnx2"): (0.763, 0.784, 0.396, 1.372, 0.559, 0.460, 0.960),
    ("short_to_long", "bagged_cnn"): (0.792, 0.838, 0.438, 1.224, 0.585, 0.465, 0.865),
    ("short_to_long", "letranets"): (0.810, 0.858, 0.478, 1.138, 0.625, 0.493, 0.802),
}


def published_scores(model: str, data: str, direction: str, labels: str) -> dict[str, float]:
    """The paper's test scores by metric; empty where it has none."""
    cells = zip(_COLUMNS, _ROWS.get((direction, model), ()), strict=False)
    return {column[2]: value for column, value in cells if column[:2] == (data, labels)}
