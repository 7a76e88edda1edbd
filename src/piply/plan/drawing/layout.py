"""Where boxes and arrows go, left to right. fast-sugiyama orders each layer; this gives them sizes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import accumulate
from typing import NamedTuple

Edge = tuple[int, int]
Point = tuple[float, float]

ROW = 68
GAP = 44
_MOST_BENDS = 20_000
_ROWS_OF_LONERS = 6


class Layout(NamedTuple):
    places: list[tuple[float, float, float]]
    """Each box's left, middle and width."""
    routes: list[list[Point]]
    """For each edge, pairs of points: where it leaves a layer, and where it enters the next."""
    width: float
    height: float


class _Cell(NamedTuple):
    layer: int
    row: float


def arrange(widths: Sequence[float], edges: Sequence[Edge]) -> Layout:
    cells, bends = _grid(len(widths), tuple(edges))
    layers = [0.0] * (1 + max((cell.layer for cell in cells), default=0))
    for cell, width in zip(cells, widths, strict=True):
        layers[cell.layer] = max(layers[cell.layer], width)
    lefts = list(accumulate((width + GAP for width in layers), initial=0.0))

    def sides(cell: _Cell) -> list[Point]:
        left, middle = lefts[cell.layer], (cell.row + 0.5) * ROW
        return [(left, middle), (left + layers[cell.layer], middle)]

    stops = ([cells[tail], *bends.get((tail, head), ()), cells[head]] for tail, head in edges)
    routes = [[point for cell in route for point in sides(cell)][1:-1] for route in stops]
    rows = [cell.row for group in (cells, *bends.values()) for cell in group]
    places = [(*sides(cell)[0], layers[cell.layer]) for cell in cells]
    return Layout(places, routes, lefts[-1] - GAP, (max(rows, default=0) + 1) * ROW)


@lru_cache(maxsize=16)  # a live page draws the same graph again and again
def _grid(count: int, edges: tuple[Edge, ...]) -> tuple[list[_Cell], dict[Edge, list[_Cell]]]:
    """Each box's cell, and the cells through which long edges pass."""
    cells: dict[int, _Cell] = {}
    bends: dict[Edge, list[_Cell]] = {}
    top = 0.0
    for part, links in sorted(_parts(_routable(edges)), key=lambda found: min(found[0])):
        part = {vertex: _Cell(layer, row + top) for vertex, (layer, row) in part.items()}
        cells |= {vertex: cell for vertex, cell in part.items() if vertex < count}
        onward = dict(links)
        for tail, head in (link for link in links if link[0] < count):
            passed = []
            while head >= count:
                passed.append(part[head])
                head = onward[head]
            bends[tail, head] = passed
        top = max(cell.row for cell in part.values()) + 1
    loners = [box for box in range(count) if box not in cells]
    rows = max(_ROWS_OF_LONERS, round((len(loners) * 1.5) ** 0.5))
    cells |= {box: _Cell(place // rows, top + place % rows) for place, box in enumerate(loners)}
    return [cells[box] for box in range(count)], bends


def _parts(edges: Sequence[Edge]) -> Iterator[tuple[dict[int, _Cell], list[Edge]]]:
    """Each connected part. The library's own vertices, where edges bend, get numbers past any box's."""
    from fast_sugiyama import from_edges

    # It numbers its vertices from the count of ours, so ours must have no gaps.
    boxes = sorted({end for edge in edges for end in edge})
    dense = {box: number for number, box in enumerate(boxes)}

    def vertex(number: int | str) -> int:
        return boxes[int(number)] if int(number) < len(boxes) else int(number) + (1 << 32)

    given = [(dense[tail], dense[head]) for tail, head in edges]
    found = from_edges(given, vertex_spacing=100, dummy_vertices=True, dummy_size=0.3, transpose=False)
    for positions, _, _, links in found if given else ():
        across, along = (sorted({point[axis] for _, point in positions}) for axis in (0, 1))
        layer = {height: number for number, height in enumerate(reversed(along))}
        cells = {vertex(number): _Cell(layer[y], (across[-1] - x) / 100) for number, (x, y) in positions}
        yield cells, [(vertex(tail), vertex(head)) for tail, head in links or ()]


def _routable(edges: Sequence[Edge]) -> Sequence[Edge]:
    """Leading an edge past a layer costs a vertex. Where that would take minutes, long edges go straight."""
    needs: dict[int, list[int]] = {}
    for tail, head in edges:
        needs.setdefault(head, []).append(tail)
    depth: dict[int, int] = {}
    for box in TopologicalSorter(needs).static_order():
        depth[box] = 1 + max((depth[need] for need in needs.get(box, ())), default=0)
    if sum(depth[head] - depth[tail] - 1 for tail, head in edges) <= _MOST_BENDS:
        return edges
    return [(tail, head) for tail, head in edges if depth[head] - depth[tail] == 1]
