"""Prints the README's chart, drawn from the table of docs/benchmarks.md: what a new arch costs."""

import re
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs/benchmarks.md"
GROUPS = {
    "A CUTLASS unit, a seventh arch, CPU": "CUDA: a CUTLASS GEMM, from six architectures to seven",
    "A CK unit, a fourth arch, CPU": "HIP: a Composable Kernel unit, from three architectures to four",
}
ROW = re.compile(r"^\| (.+?) \| (.+?) \| ([\d.]+) / ([\d.]+) s \|", re.MULTILINE)
WIDTH, LEFT, LONGEST_BAR, LINE = 640, 90, 480, 24


def seconds_by_tool(page: str, work: str) -> dict[str, float]:
    rows = [row for row in ROW.findall(page) if row[0] == work]
    tools = {peer: float(theirs) for _, peer, _, theirs in rows}
    return {"specnix": float(rows[0][2])} | dict(
        sorted(tools.items(), key=lambda it: it[1])
    )


def draw(page: str) -> str:
    groups = {title: seconds_by_tool(page, work) for work, title in GROUPS.items()}
    scale = LONGEST_BAR / max(max(tools.values()) for tools in groups.values())
    shapes = [
        '<text x="16" y="28" font-weight="bold">CPU seconds to add one GPU architecture</text>'
    ]
    y = 28
    for title, tools in groups.items():
        y += LINE + 8
        shapes.append(f'<text x="16" y="{y}">{title}</text>')
        for tool, seconds in tools.items():
            y += LINE
            colour = "#1f6feb" if tool == "specnix" else "#afb8c1"
            length = round(seconds * scale)
            shapes += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{tool}</text>',
                f'<rect x="{LEFT}" y="{y - 14}" width="{length}" height="18" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6}" y="{y}">{seconds:g}</text>',
            ]
    size = f'width="{WIDTH}" height="{y + 20}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *shapes, "</svg>"])


if __name__ == "__main__":
    print(draw(PAGE.read_text()))
