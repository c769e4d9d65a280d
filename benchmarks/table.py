"""The results on file, and the tables of docs/benchmarks.md that are made from them."""

import json
from dataclasses import asdict
from pathlib import Path

from .harness import Row

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
MARK = "<!-- The tables below are written by `python -m benchmarks --write`. -->"


def duration(seconds):
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms")) if seconds >= pair[0]), (1e-6, "µs"))
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def rate(per_second):
    scale, prefix = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if per_second >= pair[0]), (1, ""))
    return f"{float(f'{per_second / scale:.3g}'):g}{prefix}"


def verdict(row):
    """For developers: the least that the row must reach. The page leaves it out."""
    return row.floor + {True: ": met", False: ": **missed**", None: ""}[row.met]


def line(row):
    ours = duration(row.seconds) + (f" ({rate(row.count / row.seconds)} {row.unit}/s)" if row.count else "")
    peers = ", ".join(f"{name} {duration(s)} ({float(f'{s / row.seconds:.3g}'):g}×)" for name, s in row.peers.items())
    return f"| {row.case} | {row.work} | {ours} | {peers} | {duration(row.limit) if row.limit else ''} |"


def load(path=RESULTS):
    """Rows by case, by the heading that names their hardware."""
    stored = json.loads(path.read_text("utf-8")) if path.exists() else {}
    return {heading: {row["case"]: Row(**row) for row in rows} for heading, rows in stored.items()}


def save(results, path):
    blocks = [
        f" {json.dumps(heading)}: [\n"
        + ",\n".join(f"  {json.dumps(asdict(row), ensure_ascii=False)}" for row in rows.values())
        + "\n ]"
        for heading, rows in results.items()
    ]
    path.write_text("{\n" + ",\n".join(blocks) + "\n}\n", "utf-8")


def publish(new):
    """Replace the rows that ran again, and rewrite the page."""
    results = load()
    for heading, rows in new.items():
        results.setdefault(heading, {}).update(rows)
    save(results, RESULTS)
    parts = [PAGE.read_text("utf-8").partition(MARK)[0] + MARK]
    for heading, rows in results.items():
        head = "| Case | Work | manyfit | Peers (our speed-up) | Limit |\n|---|---|---|---|---|"
        parts += [f"## {heading}", "\n".join([head, *map(line, rows.values())])]
    PAGE.write_text("\n\n".join(parts) + "\n", "utf-8")
