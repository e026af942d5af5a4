import json

import numpy as np
import pytest

from lengthxfer.errors import UserError
from lengthxfer.fitting.run_record import RunRecord
from lengthxfer.inference import folder as model_folder
from lengthxfer.tasks import transfer, workdir
from tests import toys

pytestmark = pytest.mark.usefixtures("toy_data")


def run(folder, overrides=(), devices=1):
    return toys.run(toys.config(overrides), folder, devices)


def rewrite(path, change):
    rows = [line.split("\t\t") for line in path.read_text("utf-8").splitlines()]
    path.write_text("".join("\t\t".join(change(*row)) + "\n" for row in rows), "utf-8")


def invert(text, rating, polarity):
    return text, str(6 - int(rating)), str(1 - int(polarity))


@pytest.mark.usefixtures("_few_texts_calibrate")
@pytest.mark.parametrize(
    ("direction", "score_on"),
    [("short_to_long", "test"), ("long_to_short", "dev")],
)
def test_inverting_every_hidden_label_changes_no_prediction(
    toy_data, tmp_path, direction, score_on
):
    overrides = {"data.direction": direction, "data.score_on": score_on}
    overrides |= {
        "model.calibration": "unlabeled",
        "model.stepwise_pretraining": score_on == "test",
        "train.steps": 7,
    }
    source = toy_data / "clt/naver" / f"{direction.split('_')[0]}_train.dat"
    before = run(tmp_path / "before", overrides)
    for path in set(source.parent.iterdir()) - {source}:
        rewrite(path, invert)
    after = run(tmp_path / "after", overrides)
    toys.assert_trees_close(
        toys.predictions(tmp_path / "after"), toys.predictions(tmp_path / "before"), tolerance=0
    )
    assert after["folds"][0]["true_shares"] == before["folds"][0]["true_shares"][::-1]
    assert after["folds"][0]["calibration"] == before["folds"][0]["calibration"]
    assert after["auc"] == pytest.approx(1 - before["auc"])
    steps = [stage["steps"] for stage in after["folds"][0]["stages"]]
    assert steps == ([1, 2, 2, 2] if score_on == "test" else [7])


def test_training_depends_on_source_labels_and_seed_but_not_on_test_texts(toy_data, tmp_path):
    def log(name, **overrides):
        run(tmp_path / name, {"model.name": "cnn", **overrides})
        return toys.logged(tmp_path / name)

    first = log("first")
    rewrite(toy_data / "clt/naver/long_test.dat", lambda text, *rest: (f"new {text} " * 9, *rest))
    assert log("other test texts") == first
    assert log("other seed", seed=1) != first
    rewrite(toy_data / "clt/naver/short_train.dat", lambda t, r, p: (t, r, str(int(r == "1"))))
    assert log("other source labels") != first


@pytest.mark.parametrize(
    ("model", "direction"),
    [
        ("letranets", "short_to_long"),
        ("letranets", "long_to_short"),
        ("bagged_cnn", "short_to_long"),
        ("cnnx2", "long_to_short"),
        ("milnet", "long_to_short"),
    ],
)
def test_learns_a_planted_word_across_lengths(tmp_path, model, direction):
    patient = {"train.epochs": 25, "train.patience": 25, "train.learning_rate": 10.0}
    results = run(tmp_path, {"model.name": model, "data.direction": direction} | patient)
    assert results["auc"] > 0.9
    # The AUC is blind to a threshold that drifts with length.
    assert results["accuracy"] > results["constant"]["accuracy"] + 0.2


@pytest.mark.parametrize("parallel", ["jit", "pmap"])
def test_four_devices_predict_as_the_fast_path_does(tmp_path, parallel):
    settings = {"model.stepwise_pretraining": False}
    assert run(tmp_path / "one", settings)["fast_path"]
    assert not run(tmp_path / "four", settings | {"train.parallel": parallel}, 4)["fast_path"]
    toys.assert_trees_close(toys.predictions(tmp_path / "four"), toys.predictions(tmp_path / "one"))


def test_results_and_logs_describe_the_run(tmp_path):
    settings = {"model.name": "cnn", "data.labels": "fine", "train.epochs": 3}
    results = run(tmp_path, settings | {"train.folds": 2, "train.steps": 21})
    assert results["steps"] == 21
    assert [fold["steps"] for fold in results["folds"]] == [10, 11]
    rmse = [fold["rmse"] for fold in results["folds"]]
    assert results["rmse"] == pytest.approx(np.mean(rmse))
    assert results["spread"]["rmse"] == pytest.approx(np.std(rmse, ddof=1))
    assert results["published"] == {"accuracy": 0.453, "rmse": 0.973}
    assert results["folds"][0]["true_shares"] == [0.2] * 5
    assert (results["resumed_from_step"], results["initialised_from"]) == (0, None)
    assert json.loads((tmp_path / "results.json").read_text()) == {"format_version": 2} | results

    lines = toys.logged(tmp_path)
    assert [line["step"] for line in lines] == list(range(1, 11))
    from tensorboardX.proto import event_pb2

    (events,) = (tmp_path / "fold_0").glob("events.out.tfevents.*")
    records, scalars = events.read_bytes(), {}
    while records:  # Each is a length, a checksum, an event and a checksum.
        length = int.from_bytes(records[:8], "little")
        event = event_pb2.Event.FromString(records[12 : 12 + length])
        scalars |= {(each.tag, event.step): each.simple_value for each in event.summary.value}
        records = records[16 + length :]
    assert scalars["all/loss", 10] == lines[-1]["loss"]


def test_a_used_workdir_is_refused_for_another_config_or_other_data(toy_data, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}

    folder, cnn = tmp_path / "run", {"model.name": "cnn"}
    results = run(folder, cnn)
    stored = contents()
    assert run(folder, cnn) == results
    with pytest.raises(UserError, match="seed is 0 there and 1 here"):
        run(folder, cnn | {"seed": 1})
    with (
        workdir.Workdir(folder, toys.config(cnn).to_dict()).claim(results["checksums"]),
        pytest.raises(UserError, match="another process"),
    ):
        run(folder, cnn)
    rewrite(toy_data / "clt/naver/long_test.dat", invert)
    with pytest.raises(UserError, match=r"long_test\.dat changed"):
        run(folder, cnn)
    assert contents() == stored


def test_a_folder_with_somebody_elses_files_is_refused(tmp_path):
    (tmp_path / "results.json").write_text("{}")
    with pytest.raises(UserError, match=r"holds results\.json but no"):
        run(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(UserError, match="not written by lengthxfer"):
        run(tmp_path)


def test_default_workdirs_differ_when_configs_do():
    changes = [{}, {}, {"seed": 1}, {"model.filter_widths": (2, 4)}, {"train.steps": 9}]
    assert len({RunRecord.of(toys.config(change).to_dict()).name for change in changes}) == 4
    assert ":" not in RunRecord.of(toys.config({"data.name": "task:imdb"}).to_dict()).name


@pytest.mark.usefixtures("toy_data", "_few_texts_calibrate")
def test_the_compared_scores_are_those_of_runs_of_their_own(tmp_path):
    settings = {"model.name": "cnn", "train.steps": 4}
    (fold,) = toys.run(toys.config(settings), tmp_path / "cnn", compare=True)["folds"]
    others = {"tfidf": {"model.name": "tfidf"}, "calibrated": {"model.calibration": "unlabeled"}}
    for name, change in others.items():
        results = toys.run(toys.config(settings | change), tmp_path / name)
        assert fold["compared"][name] == {key: results[key] for key in ("accuracy", "auc")}


def test_a_mistyped_checkpoint_is_named_and_leaves_the_workdir_free(tmp_path):
    with pytest.raises(UserError, match="there is no checkpoint"):
        run(tmp_path / "run", {"train.init_from": str(tmp_path / "nowhere/checkpoints/1")})
    assert not (tmp_path / "run" / workdir.CONFIG).exists()


@pytest.mark.usefixtures("_few_texts_calibrate")
def test_a_calibrated_ensemble_is_scored_as_it_is_saved(tmp_path):
    settings = {"model.name": "ensemble", "model.calibration": "unlabeled"}
    config = toys.config(settings | {"model.target_shares": (20, 80)})
    toys.run(config, tmp_path, save_model=True)
    model, data = model_folder.load(tmp_path / "model"), transfer.load_data(config)
    served = model.predict(data.splits.segmented(data.scored.texts))
    stored = json.loads((tmp_path / "fold_0/predictions.json").read_text())
    np.testing.assert_allclose(stored["answer"], served.heads["answer"], atol=1e-6)
