"""Draws the comparisons with other programs: `python chart.py < bench.txt > performance.svg`."""

import re
import sys
from html import escape

PEERS = "Node|mini-racer|Monty|huey|procrastinate|pgqueuer"
COMPARISON = re.compile(rf"(\S.*): ((?:{PEERS}).*?) +[\d.]+ \w+ against +[\d.]+ +([\d.]+)x")
WIDTH, LABELS, ROW, TOP = 800, 400, 24, 44
STYLE = """text { font: 13px sans-serif; fill: #1f2328 } line { stroke: #1f2328 }
.less { fill: #1a7f64 } .more { fill: #c2621b }"""


def chart(rows):
    scale = (WIDTH - LABELS - 60) / max(1, *(ratio for _, ratio in rows))
    height, even = TOP + ROW * len(rows) + 12, LABELS + scale
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}">'
    yield f'<style>{STYLE}</style><rect width="100%" height="100%" fill="#fff"/>'
    yield '<text x="12" y="22">What hookrun takes, where the other program takes 1</text>'
    yield f'<line x1="{even:.0f}" x2="{even:.0f}" y1="{TOP - 8}" y2="{height - 8}"/>'
    for number, (label, ratio) in enumerate(rows):
        y, length = TOP + number * ROW, ratio * scale
        kind = "less" if ratio <= 1 else "more"
        yield f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(label)}</text>'
        yield f'<rect class="{kind}" x="{LABELS}" y="{y}" width="{length:.0f}" height="17"/>'
        yield f'<text x="{max(LABELS + length, even) + 6:.0f}" y="{y + 13}">{ratio:.2f}</text>'
    yield "</svg>"


if __name__ == "__main__":
    found = filter(None, map(COMPARISON.match, sys.stdin))
    print(*chart([(f"{it[1]}, against {it[2]}", float(it[3])) for it in found]), sep="\n")
