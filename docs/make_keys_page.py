"""Writes docs/keys.md from the keys' declarations: python docs/make_keys_page.py"""

from collections import defaultdict
from pathlib import Path

from lengthxfer.config import describe_keys, keys_of
from lengthxfer.keys import TASK_KEYS

INTRODUCTION = """# Config keys

Override a key as `--config.KEY=VALUE`; `none` unsets one that is unset by default. Defaults that
differ by task follow the heading's order. `python -m lengthxfer.main --help` adds each key's range,
and the methods that read it.
"""


def page() -> str:
    """Gives each key one row, under the tasks that have it."""
    defaults = defaultdict(dict)
    for task in TASK_KEYS:
        for name, default, _ in describe_keys(task):
            defaults[keys_of(task)[name]][task] = default
    sections = defaultdict(list)
    for key, by_task in defaults.items():
        shown = by_task.values() if isinstance(key.default, dict) else set(by_task.values())
        choices = key.range.description.partition("one of ")[2]
        meaning = f"{key.help} One of {choices}." if choices else key.help
        row = f"| `{key.name}` | {' / '.join(shown)} | {meaning} |"
        sections[tuple(by_task)].append(row)
    lines = [INTRODUCTION]
    for tasks in sorted(sections, key=len, reverse=True):
        lines += [f"## {', '.join(tasks).capitalize()}", "", "| Key | Default | Meaning |"]
        lines += ["|---|---|---|", *sections[tasks], ""]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("keys.md").write_text(page())
