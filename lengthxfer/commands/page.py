"""Explanations as one HTML page that loads nothing and runs nothing."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from lengthxfer.evaluation.predictions import confidences

_STYLE = """
body { font: 16px/1.75 system-ui, sans-serif; color: #1b1b1f; background: #fff;
  max-width: 54rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem; margin: 0 } h2 { font-size: 1rem; margin: 1rem 0 .5rem }
section { border-top: 1px solid #d8d8de; margin-top: 1.25rem; content-visibility: auto;
  contain-intrinsic-size: auto 12rem }
.text { white-space: pre-wrap; margin: .5rem 0 }
.note, summary, th { color: #55555f; font-size: .9rem } summary { cursor: pointer }
mark { color: inherit; padding: .1em .15em; border-radius: .2em; print-color-adjust: exact;
  background: hsl(var(--hue) 85% 62% / var(--sure, .6));
  border-bottom: var(--weight, 0) solid hsl(var(--hue) 60% 35%) }
table { border-collapse: collapse; font-size: .9rem; width: 100% }
th, td { text-align: start; vertical-align: top; padding: .2rem .8rem .2rem 0 }
th, td:not(:last-child) { overflow-wrap: normal }
"""
_CLASSES_IN_A_TOOLTIP = 5


class Page:
    """The start, then a section for each text, then the end, so that it can be streamed."""

    def __init__(self, classes: Sequence[Any]) -> None:
        # Two classes get orange and blue, which colour-blind readers can tell apart.
        step = 190 if len(classes) == 2 else 360 / len(classes)
        self._hues = {name: round(20 + step * index) % 360 for index, name in enumerate(classes)}

    def start(self, title: str) -> str:
        legend = " ".join(self._chip(name) for name in self._hues)
        return (
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            '<meta http-equiv="Content-Security-Policy" '
            "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n"
            f"<h1>{escape(title)}</h1>\n<p>{legend}</p>\n"
            '<p class="note">Each sentence has the colour of the class that the model gives it '
            "alone: the deeper, the surer. The thicker its underline, the more weight it has in "
            "its text.</p>\n"
        )

    def section(self, id_: Any, text: str, explanation: Mapping[str, Any]) -> str:
        name, sentences = f"<bdi>{escape(str(id_))}</bdi>", explanation["sentences"]
        if not sentences:
            return f'<section><h2>{name}</h2><p class="note">Blank text.</p></section>\n'
        pieces, rows, done = [], [], 0
        for each in sentences:
            pieces += [escape(text[done : each["start"]]), self._mark(each, len(sentences))]
            rows.append(
                f"<tr><td>{self._chips(each)}<td>{_confidence(each):.0%}"
                f'<td>{each["weight"]:.1%}<td dir="auto" lang="">{escape(each["text"])}'
            )
            done = each["end"]
        return (
            f"<section><h2>{name}: {self._chips(explanation)} "
            f"{_confidence(explanation):.0%}</h2>\n"
            f'<p class="text" dir="auto" lang="">{"".join(pieces).strip()}</p>\n'
            "<details><summary>Sentence by sentence</summary><table>"
            f"<tr><th>Class<th>Probability<th>Weight<th>Sentence{''.join(rows)}"
            "</table></details></section>\n"
        )

    def end(self) -> str:
        return "</html>\n"

    def _chip(self, label: Any) -> str:
        return f'<mark style="--hue:{self._hues[label]}"><bdi>{escape(str(label))}</bdi></mark>'

    def _chips(self, prediction: Mapping[str, Any]) -> str:
        return " ".join(map(self._chip, _labels(prediction))) or "no label"

    def _mark(self, sentence: Mapping[str, Any], count: int) -> str:
        if not (labels := _labels(sentence)):
            return escape(sentence["text"])
        chance = 0.5 if "labels" in sentence else 1 / len(self._hues)
        depth = 0.08 + 0.62 * (sentence["probabilities"][labels[0]] - chance) / (1 - chance)
        thickness = min(sentence["weight"] * count * 1.5, 5)
        likeliest = sorted(sentence["probabilities"].items(), key=lambda each: -each[1])
        tooltip = ", ".join(f"{name} {p:.0%}" for name, p in likeliest[:_CLASSES_IN_A_TOOLTIP])
        return (
            f'<mark style="--hue:{self._hues[labels[0]]};--sure:{depth:.2f};'
            f'--weight:{thickness:.1f}px" '
            f'title="{escape(tooltip)}; weight {sentence["weight"]:.1%}">'
            f"{escape(sentence['text'])}</mark>"
        )


def _labels(prediction: Mapping[str, Any]) -> list[Any]:
    """Returns the predicted labels, the likeliest first."""
    return list(prediction["labels"]) if "labels" in prediction else [prediction["label"]]


def _confidence(prediction: Mapping[str, Any]) -> float:
    probabilities_1xC = np.array([list(prediction["probabilities"].values())])
    return float(confidences(probabilities_1xC, multi_label="labels" in prediction)[0])
