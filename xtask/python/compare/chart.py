"""The speed-ups over the fastest Rust peer, as an SVG bar chart."""

import math
from collections.abc import Iterable, Iterator

from compare.markdown import TIMES, Standing, name_of, times

WIDTH, TOP, BOTTOM, ROW_HEIGHT, BAR_HEIGHT = 760, 44, 34, 22, 14
INPUT_LEFT, BARS_LEFT, BARS_WIDTH = 84, 236, 390
# Mid-tones, which have the same contrast with a white page and with a dark one.
INK, BAR, SLOWER_BAR = "#737c87", "#2f81f7", "#d9652b"
TITLE = "Times faster than the fastest Rust peer"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes and " "}{attributes}>{content}</text>'


def elements(standings: Iterable[Standing]) -> Iterator[str]:
    bars = [(each.row, each.rust[0], each.rust[1] / each.ours) for each in standings if each.rust]
    longest = max(2, *(ratio for _, _, ratio in bars))
    scale, axis = BARS_WIDTH / longest, TOP + ROW_HEIGHT * len(bars)
    size = f'width="{WIDTH}" height="{axis + BOTTOM}" viewBox="0 0 {WIDTH} {axis + BOTTOM}"'
    font = f'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {font}>'
    yield f"<title>{TITLE}</title>"
    yield text(8, 22, TITLE, 'font-size="16" font-weight="bold"')

    step = 5 * math.ceil(longest / 30)
    for tick in [1, *range(step, int(longest) + 1, step)]:
        x = BARS_LEFT + tick * scale
        line = f'stroke="{INK}" stroke-opacity="{0.8 if tick == 1 else 0.2}"'
        yield f'<path d="M{x:.1f} {TOP - 6}V{axis + 2}" {line}/>'
        yield text(x, axis + 18, f"{tick}{TIMES}", 'text-anchor="middle"')

    for index, (row, peer, ratio) in enumerate(bars):
        top = TOP + index * ROW_HEIGHT
        baseline = top + BAR_HEIGHT - 2
        yield text(8, baseline, row.workload, 'font-weight="bold"')
        yield text(INPUT_LEFT, baseline, row.input)
        bar = f'width="{ratio * scale:.1f}" height="{BAR_HEIGHT}" fill="{BAR if ratio >= 1 else SLOWER_BAR}"'
        yield f'<rect x="{BARS_LEFT}" y="{top}" rx="2" {bar}/>'
        label = f'<tspan font-weight="bold">{times(ratio)}</tspan> {name_of(peer)}'
        yield text(BARS_LEFT + max(ratio, 1) * scale + 6, baseline, label)
    yield "</svg>"


def draw(standings: Iterable[Standing]) -> str:
    return "\n".join(elements(standings)) + "\n"
