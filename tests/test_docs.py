"""The manual's links lead somewhere, and the commands that no other test runs are valid."""

import re
import shlex
from pathlib import Path

import pytest

from lengthxfer import cli, flags, main
from lengthxfer.config import validate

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


def commands(start):
    """Those in the pages' shell blocks, but for the page whose own test adds the keys it uses."""
    text = "".join(page.read_text("utf-8") for page in PAGES if page.name != "extending.md")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    return [shlex.split(x, comments=True) for x in re.findall(rf'{start} ([^\n">]*)', lines)]


@pytest.mark.parametrize("arguments", commands("-m lengthxfer.main"), ids=" ".join)
def test_a_run_has_known_flags_and_a_valid_config(arguments):
    options, overrides = main._parser().parse_known_args(arguments)
    config = flags.load_config(options.config)
    config.update_from_flattened_dict(flags.parse_overrides(overrides, config.task))
    validate(config)


@pytest.mark.parametrize("arguments", commands("(?m:^)lengthxfer"), ids=" ".join)
def test_a_command_has_known_flags(arguments):
    assert cli._parser().parse_known_args(arguments)[1] == []
