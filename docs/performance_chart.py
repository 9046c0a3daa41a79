"""Draws performance.svg from the "times faster" columns of performance.md: python docs/performance_chart.py"""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

PAGE = Path(__file__).with_name("performance.md")
ENGINES = {
    "Spiking networks": ("snn", "#0072b2"),
    "Spike-by-Spike networks": ("sbs", "#d55e00"),
    "Spectrometer": ("spectrometer", "#009e73"),
    "Coalescence": ("coalescence", "#cc79a7"),
}


def bars() -> Iterator[tuple[str, str, str]]:
    """Each standard workload's name, its gain as the page gives it, and its engine's colour."""
    for heading, (engine, colour) in ENGINES.items():
        section = PAGE.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1]
        table = next(paragraph for paragraph in section.split("\n\n") if paragraph.startswith("|"))
        header, _, *rows = ([cell.strip(" `") for cell in line.split("|")] for line in table.splitlines())
        yield from ((f"{engine}/{row[1]}", row[header.index("times faster")], colour) for row in rows)


names, gains, colours = zip(*bars(), strict=True)
lengths = [float(gain.removeprefix("over ").replace(",", "")) - 1 for gain in gains]
# Text stays text, and the same figures give the same file.
matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "quadriga", "font.size": 9})
figure = Figure(figsize=(8, 7.5), layout="tight")
axes = figure.subplots()
axes.bar_label(axes.barh(names, lengths, left=1, color=colours), gains, padding=3)
axes.set(xscale="log", xlim=(1, 3 * max(lengths)), ylim=(len(names) - 0.4, -0.6))
axes.set_xlabel("times faster than the best peer, on an H100")
axes.xaxis.set_major_formatter("{x:g}")
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
