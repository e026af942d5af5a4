import jax
import numpy as np
import pytest

from lengthxfer import models
from lengthxfer.errors import UserError
from lengthxfer.fitting.fit import build_method
from lengthxfer.methods.baselines.linear import logistic_regression
from lengthxfer.methods.linear_probe import with_fitted_head
from lengthxfer.training.progress import ACCURACY
from tests import toys


@pytest.mark.parametrize(("present", "count"), [([0, 1], 2), ([0, 1, 2], 3), ([0, 2], 3)])
def test_the_model_answers_as_a_logistic_regression_on_its_mean_states(present, count):
    config, random = models.BertConfig(30, 8, 0, 2, 8), np.random.default_rng(0)
    rows, labels = [random.integers(30, size=3 + n % 5) for n in range(40)], np.resize(present, 40)
    model, texts = models.BertClassifier(config, count, None, True), models.batch_sequences(rows)
    params = with_fitted_head(model, toys.random_params(model, texts), rows, labels, 8)

    hidden, mask = jax.jit(models.Bert(config).apply)({"params": params["bert"]}, texts)
    means = np.mean(np.asarray(hidden), axis=1, where=np.asarray(mask)[..., None])
    means -= means.mean(axis=0)
    means /= means.std()
    wanted = logistic_regression(0.02).fit(means, labels).predict_proba(means)
    found = jax.jit(model.apply)({"params": params}, texts).probabilities
    np.testing.assert_allclose(found[:, present], wanted, atol=1e-3)


def test_the_probe_is_kept_when_fine_tuning_does_harm(tmp_path):
    texts, labels = toys.raw_reviews(200, labels=("bad", "good"))
    settings = {
        "data.name": toys.write_table(tmp_path / "a.csv", text=texts, label=labels),
        "data.max_length": 16,
        "model.name": "bert",
        "model.pretrained": toys.write_bert(tmp_path / "bert", texts),
        "model.pretrained_layers": 1,
        "model.mean_pooling": True,
    }

    def run(name, changes):
        return toys.run(toys.task_config("classify", settings | changes), tmp_path / name)

    alone = run("alone", {"train.epochs": 0})
    assert alone["steps"] == 0
    assert min(alone["accuracy"], alone[ACCURACY]) > 0.9
    with pytest.MonkeyPatch.context() as patch:  # It was saved, so it is not fitted again.
        patch.setattr("lengthxfer.methods.linear_probe.fit_head", None)
        extended = run("alone", {"train.epochs": 1})
    assert extended["steps"] > 0
    assert extended[ACCURACY] >= alone[ACCURACY]
    with pytest.raises(UserError, match="different config"):
        run("alone", {"train.epochs": 0})
    harmed = run("harmed", {"train.steps": 2, "train.learning_rate": 3.0})
    assert toys.logged(tmp_path, "harmed")[-1][ACCURACY] < alone[ACCURACY]
    assert (harmed["auc"], harmed["folds"][0]["stages"][0]["best_step"]) == (alone["auc"], 0)
    with pytest.raises(UserError, match=r"train\.epochs must be above 0"):
        run("nothing", {"train.epochs": 0, "model.linear_probe": False})


def test_a_classifier_may_take_only_the_lowest_pretrained_layers(tmp_path):
    texts, labels = toys.raw_reviews(20, labels=(0, 1))
    folder, splits = toys.write_bert(tmp_path / "bert", texts), toys.splits(texts, labels)
    settings = {"model.name": "bert", "model.pretrained": folder, "data.max_length": 16}

    def first_params(layers):
        config = toys.task_config("classify", settings | {"model.pretrained_layers": layers})
        return build_method(config, splits, None).initial_params(0, jax.random.key(0))["bert"]

    whole, lowest = first_params(None), first_params(1)
    assert [name for name in lowest if name.startswith("layer")] == ["layer_0"]
    assert len(whole) > len(lowest)
    toys.assert_trees_close(lowest, {name: whole[name] for name in lowest}, tolerance=0)
    with pytest.raises(UserError, match="pretrained_layers must be from 1 to"):
        first_params(9)
