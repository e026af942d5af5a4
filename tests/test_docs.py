"""The manual's links lead somewhere, and its commands run."""

import re
import shlex
from pathlib import Path

import pandas
import pytest

from lengthxfer import cli, flags, main, sweep
from lengthxfer.config import validate
from lengthxfer.sweeps import runner
from lengthxfer.tasks import TASKS
from tests import toys

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "experiments/README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def commands(page):
    """The program and arguments of each of our commands in a page's shell blocks."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").replace("$SLURM_ARRAY_TASK_ID", "1")
    found = re.findall(r'(?m)(?:-m |^)(lengthxfer(?:\.main|\.sweep)?) ([^\n">]*)', lines)
    return [(program, shlex.split(rest, comments=True)) for program, rest in found]


def config_of(arguments):
    options, overrides = main._parser().parse_known_args(arguments)
    config = flags.load_config(options.config)
    config.update_from_flattened_dict(flags.parse_overrides(overrides, config.task))
    validate(config)
    return config


@pytest.mark.parametrize("arguments", [x for _, x in commands(ROOT / "docs/scaling.md")])
def test_a_command_for_a_cluster_has_known_flags_and_a_valid_config(arguments):
    assert config_of(arguments).task == "pretrain"


@pytest.fixture
def _stand_ins(toy_data, tmp_path, monkeypatch):
    """Made-up texts under the names of the sets and files that the pages use."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        runner, "train", lambda cell, x: TASKS[cell.config.task].run(cell.config, x)
    )
    for name in "movies", "restaurants":
        toys.write_reviews(toy_data / "clt" / name)
    books = {x.name: x.read_bytes() * 2 for x in toys.write_corpus(tmp_path / "books").iterdir()}
    toys.write_archive(toy_data / "books/books50.tar.gz", books)
    texts, labels = toys.raw_reviews(240, sentences=8, labels=("neg", "pos"))
    imdb = {
        f"aclImdb/{'train' if i < 200 else 'test'}/{labels[i]}/{i}_1.txt": text.encode()
        for i, text in enumerate(texts)
    }
    toys.write_archive(toy_data / "imdb/aclImdb_v1.tar.gz", imdb)
    toys.write_table(Path("reviews.csv"), text=texts[:40], label=labels[:40])
    Path("reviews").mkdir()
    for index, text in enumerate(texts[:50]):
        Path("reviews", f"{index}.txt").write_text(text, "utf-8")
    texts, labels = toys.raw_reviews(40, labels=("neg", "pos"))
    toys.write_table(Path("comments.csv"), text=texts, label=labels)
    toys.write_table(Path("labels.csv"), label=["bad film", "good film"])
    toys.write_bert(Path("encoder"), texts)
    pandas.DataFrame({"text": texts, "label": labels}).to_excel("comments.xlsx", index=False)


def shrunk(arguments):
    """Adds flags that make a run a toy, and keep it off the network."""
    config = config_of([x for x in arguments if x.startswith("--config")])
    settings = {"train.steps": 2, "train.batch_size": 4}
    if config.task == "pretrain":
        settings |= toys.BERT_SETTINGS | {"data.length": 16, "data.held_out_rows": 4}
    elif not config.model.pretrained:
        settings |= {"model.vectors": "random", "model.embedding_size": 4}
    if config.task == "transfer":
        settings |= {"train.folds": 1, "model.filters": 2, "model.stepwise_pretraining": False}
    return [*arguments, *toys.flags(base=settings)[1:]]


# The commands of the other pages have tests of their own.
@pytest.mark.usefixtures("_stand_ins")
@pytest.mark.parametrize("page", ["../README", "experiments", "pretraining", "transfer-paper"])
def test_a_pages_commands_run_in_order_on_toys(page, capfd):
    found = commands(ROOT / "docs" / f"{page}.md")
    assert found
    for program, arguments in found:
        if program == "lengthxfer":
            offline = ["--config.model.vectors=random"] * ("train" in arguments)
            offline += ["--config.model.teacher=encoder"] * ("--labels" in arguments)
            status = cli.main([*arguments, *offline])
        else:
            status = (main if program.endswith("main") else sweep).main(shrunk(arguments))
        assert status == 0, (arguments, capfd.readouterr().err)
