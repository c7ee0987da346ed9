"""The medians as a bar chart in SVG, on a logarithmic scale."""

import math
from html import escape

from bench.report import Report

ROW, LABEL_WIDTH, DECADE_WIDTH = 24, 290, 100
OURS, OTHERS = "#1a6fb5", "#9aa3ab"


def draw(report: Report) -> str:
    names = sorted(report.milliseconds, key=report.median)
    height, width = ROW * (len(names) + 2), LABEL_WIDTH + 5 * DECADE_WIDTH + 40
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for decade in range(5):
        x = LABEL_WIDTH + decade * DECADE_WIDTH
        parts.append(f'<path d="M{x} {ROW // 2}V{height - ROW}" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="{height - 8}" text-anchor="middle">{10**decade:,} ms</text>')
    for row, name in enumerate(names, start=1):
        median = report.median(name)
        length = max(1, round(math.log10(median) * DECADE_WIDTH))
        colour = OTHERS if any(word in name for word in ("Floor", "Job", "llm-sandbox", "kubectl", "Bare")) else OURS
        parts.append(f'<text x="{LABEL_WIDTH - 8}" y="{row * ROW + 4}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect x="{LABEL_WIDTH}" y="{row * ROW - 8}" width="{length}" height="16" fill="{colour}"/>')
        parts.append(f'<text x="{LABEL_WIDTH + length + 6}" y="{row * ROW + 4}">{median:,.0f}</text>')
    font = 'font-family="sans-serif" font-size="12"'
    root = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {font}>'
    return "\n".join([root, *parts, "</svg>", ""])
