"""The fan-out at several sizes, and a plot of time and memory against size."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import orjson

from bench.fanout import Comparison, Round
from bench.targets import Figure, ratio

SIZES = (500, 2000, 10_000)


def save(comparison: Comparison, folder: Path) -> None:
    size, ours, bare = comparison
    saved = {"size": size, "ours": asdict(ours), "bare": asdict(bare)}
    (folder / f"scale-{size}.json").write_bytes(orjson.dumps(saved, option=orjson.OPT_INDENT_2))


def load(folder: Path) -> dict[int, Comparison]:
    saved = (orjson.loads(path.read_bytes()) for path in folder.glob("scale-*.json"))
    return {each["size"]: Comparison(each["size"], Round(**each["ours"]), Round(**each["bare"])) for each in saved}


def figures(comparisons: dict[int, Comparison], size: int) -> list[Figure]:
    small, large = comparisons[min(comparisons)], comparisons[size]
    if small is large:
        return small.figures()
    label = f"A new subnamespace, against one at {small.size} namespaces"
    return [*large.figures(), ratio(label, large.ours.new_namespace, small.ours.new_namespace, 1.5)]


def plot(comparisons: Iterable[Comparison], path: Path) -> None:
    import matplotlib as mpl
    from matplotlib.figure import Figure as Canvas

    comparisons = sorted(comparisons, key=lambda each: each.size)
    panels = {
        "Seconds": {
            "Fan-out, Hedgerow": [each.ours.fan_out for each in comparisons],
            "Fan-out, bare client": [each.bare.fan_out for each in comparisons],
            "Restart": [each.ours.restart for each in comparisons],
        },
        "Peak memory, MB": {
            "hedgerow run": [each.ours.megabytes for each in comparisons],
            "A webhook replica": [each.ours.replica_megabytes for each in comparisons],
        },
    }
    canvas = Canvas(figsize=(9, 3.2), layout="constrained")
    for axes, (unit, lines) in zip(canvas.subplots(1, 2), panels.items(), strict=True):
        for (label, values), marker in zip(lines.items(), "os^", strict=False):
            axes.plot([each.size for each in comparisons], values, marker=marker, label=label)
        axes.set(xlabel="Namespaces, with ten copies each (15 at 10,000)", ylabel=unit, xlim=0, ylim=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hedgerow"}):
        canvas.savefig(path, metadata={"Date": None, "Creator": None})
