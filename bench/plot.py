"""Draws speed against KL from the results of bench/fastest.py, a panel for each."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

COLOURS = {"mlp-cache": "#0b62c4", "llama.cpp": "#c4570b"}
LINEAR_BELOW = 0.001  # so that a KL of 0 has a place


def draw(axes: Any, result: dict[str, Any]) -> None:
    for point in result["points"]:
        colour, place = COLOURS[point["engine"]], (point["kl"], point["tokens_per_s"])
        axes.plot(*place, "^" if point["drafts"] else "o", color=colour, clip_on=False)
        style = {"textcoords": "offset points", "color": colour}
        if point["engine"] == "mlp-cache":
            axes.annotate(point["name"], place, (5, 5), **style)
        elif not point["drafts"]:  # one label above all of a type's points
            top = max(each["tokens_per_s"] for each in result["points"] if each["kl"] == place[0])
            axes.annotate(point["name"], (place[0], top), (-4, 7), rotation=90, size=9, **style)
    axes.axvline(result["max_kl"], color="grey", linestyle=":")
    axes.set_xscale("symlog", linthresh=LINEAR_BELOW, linscale=0.4)
    axes.set_xticks([0, 0.001, 0.01, 0.1], ["0", "0.001", "0.01", "0.1"])
    axes.set(title=Path(result["model"]).name, xlabel="KL from the original", xlim=(0, 0.15))
    axes.set(ylabel="tokens a second", ylim=(0, 1.08 * axes.get_ylim()[1]))
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("-o", "--output", required=True)
    options = parser.parse_args()
    figure = Figure((5.5 * len(options.results), 4), layout="constrained")
    panels = figure.subplots(1, len(options.results), squeeze=False)[0]
    for axes, path in zip(panels, options.results, strict=True):
        draw(axes, json.loads(path.read_text()))
    keys = [Line2D([], [], color=c, marker="o", ls="", label=name) for name, c in COLOURS.items()]
    keys.append(Line2D([], [], color="grey", marker="^", ls="", label="with drafts"))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.savefig(options.output, dpi=110)


if __name__ == "__main__":
    main()
