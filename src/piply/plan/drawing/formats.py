"""A figure as SVG, Mermaid or DOT. Boxes are numbered, so that an id is only ever a label."""

import re
from collections.abc import Callable
from typing import Literal

from piply.plan.drawing import svg
from piply.plan.drawing.figure import Figure
from piply.plan.drawing.marks import MARKS

Format = Literal["svg", "mermaid", "dot"]


def render(figure: Figure, format: Format) -> str:
    return _RENDERERS[format](figure)


def _mermaid(figure: Figure) -> str:
    def text(words: str) -> str:
        return re.sub(r"[^\w .,·-]", lambda match: f"#{ord(match[0])};", words)

    lines = ["flowchart LR"]
    for number, box in enumerate(figure.boxes):
        label = f'["{text(box.id)}<br>{text(box.caption)}"]'
        lines.append(f"  t{number}{f'[{label}]' if box.folded else label}")
        if box.status:
            lines.append(f"  style t{number} stroke:{MARKS[box.status].colour}")
    lines += (f"  t{tail} --> t{head}" for tail, head in figure.edges)
    return "\n".join([*lines, ""])


def _dot(figure: Figure) -> str:
    def text(words: str) -> str:
        return re.sub(r'["\\]', r"\\\g<0>", words.replace("&", "&amp;"))

    lines = ["digraph {", "  rankdir=LR;", '  node [shape=box, style=rounded, fontname="Helvetica"];']
    for number, box in enumerate(figure.boxes):
        looks = ", peripheries=2" * box.folded + (
            f', color="{MARKS[box.status].colour}"' if box.status else ""
        )
        lines.append(f'  t{number} [label="{text(box.id)}\\n{text(box.caption)}"{looks}];')
    lines += (f"  t{tail} -> t{head};" for tail, head in figure.edges)
    return "\n".join([*lines, "}\n"])


_RENDERERS: dict[Format, Callable[[Figure], str]] = {"svg": svg.render, "mermaid": _mermaid, "dot": _dot}
