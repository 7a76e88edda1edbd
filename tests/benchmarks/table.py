"""Lines as a Markdown table, with the reason for each missing figure beneath it."""

from tests.benchmarks.lines import Under

HEADINGS = ("Row", "piply", "Beside", "Ratio", "Target", "Result")


def render(lines, repeat):
    failures = {}

    def shown(figure, unit):
        if figure.failure:
            return f"failed [{failures.setdefault(figure.failure, len(failures) + 1)}]"
        return _amount(figure.value, unit) + (f" (n={figure.samples})" if figure.samples != repeat else "")

    cells = [
        (
            line.name,
            shown(line.own, line.unit),
            "; ".join(f"{label}: {shown(figure, line.unit)}" for label, figure in line.others.items()),
            "" if line.ratio is None else f"{line.ratio:.2f}x",
            _target(line),
            line.verdict,
        )
        for line in lines
    ]
    notes = [f"[{number}] {reason}" for reason, number in failures.items()]
    return "\n".join([*_aligned(cells), "", *notes]).rstrip()


def _target(line):
    if isinstance(line.target, Under):
        return f"under {_amount(line.target.limit, line.unit)}"
    return str(line.target)


def _amount(value, unit):
    if unit == "bytes":
        return f"{value / 1e6:.0f} MB"
    if unit == "count":
        return str(value)
    if unit == "share":
        return f"{value:.1%}"
    return f"{value:.2f} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"


def _aligned(cells):
    widths = [max(map(len, column)) for column in zip(HEADINGS, *cells, strict=True)]
    for row in (HEADINGS, ["-" * width for width in widths], *cells):
        yield "| " + " | ".join(map(str.ljust, row, widths)) + " |"
