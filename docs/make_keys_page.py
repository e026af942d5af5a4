"""Writes docs/keys.md from the keys' declarations: python docs/make_keys_page.py"""

from pathlib import Path

from lengthxfer.config import describe_keys
from lengthxfer.keys import TASK_KEYS

INTRODUCTION = """# Config keys

Override a key as `--config.KEY=VALUE`; `none` unsets one that is unset by default.
[Running experiments](experiments.md) explains configs and tasks. `python docs/make_keys_page.py`
makes this page from `lengthxfer/keys.py`.
"""


def page() -> str:
    lines = [INTRODUCTION]
    for task in TASK_KEYS:
        lines += [f"## {task.capitalize()}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [
            f"| `{name}` | {default} | {text} |" for name, default, text in describe_keys(task)
        ]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("keys.md").write_text(page())
