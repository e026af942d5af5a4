import pytest

from lengthxfer.fitting.run_record import RunRecord
from lengthxfer.sweeps import plan

DEFAULTS = "defaults.py"


@pytest.fixture(autouse=True)
def _defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / DEFAULTS).write_text("from lengthxfer.config import default_config as get_config")


def test_the_product_is_typed_ordered_and_without_repeats():
    rows = plan.product(["model.filter_widths=(2,3), [4]", "train.max_norm=1,1.0,2"])
    configs = plan.configs(DEFAULTS, rows, ["--config.seed=7"])
    assert [RunRecord.of(config.to_dict()).changes for config in configs] == [
        {"seed": 7, "model.filter_widths": widths, "train.max_norm": norm}
        for widths in ([2, 3], [4])
        for norm in (1.0, 2.0)
    ]


def test_a_file_gives_python_values_and_may_change_the_base(tmp_path):
    (tmp_path / "sweep.py").write_text(
        "def get_sweep():\n"
        "    yield {'model.filter_widths': (2,), 'model.target_shares': (), 'train.steps': None}\n"
        "    yield {'config': 'imdb', 'model.train_embeddings': False}\n"
    )
    rows = plan.crossed(plan.read_sweep(str(tmp_path / "sweep.py")), plan.product(["seed=0,1"]))
    assert [(x.task, RunRecord.of(x.to_dict()).changes) for x in plan.configs(DEFAULTS, rows)] == [
        ("transfer", {"model.filter_widths": [2]}),
        ("transfer", {"model.filter_widths": [2], "seed": 1}),
        ("classify", {"model.train_embeddings": False}),
        ("classify", {"model.train_embeddings": False, "seed": 1}),
    ]


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("count", [1, 3, 9])
def test_shards_cover_every_cell_once(first, count):
    shards = [plan.shard(f"{first + index}/{count}") for index in range(count)]
    assert sorted(cell for shard in shards for cell in range(7)[shard]) == list(range(7))
