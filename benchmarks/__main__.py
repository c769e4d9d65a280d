"""Run benchmark cases beside the peers that are installed. Every answer is checked before it is timed."""

import argparse
import fnmatch
import importlib
import os
import pkgutil
import sys
import traceback
from pathlib import Path


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", help="names or patterns such as 'spots*'; default: all")
    parser.add_argument("--device", action="append", help="may be repeated; default: cpu, on one thread")
    parser.add_argument("--list", action="store_true", help="name the cases")
    parser.add_argument("--write", action="store_true", help="put the rows into docs/benchmarks.md")
    parser.add_argument("--save", type=Path, metavar="JSON", help="keep the rows in a file")
    parser.add_argument("--load", type=Path, metavar="JSON", nargs="+", help="take saved rows and run nothing")
    return parser, parser.parse_args()


def keep_to_one_core():
    """Before any library starts its threads, so that the peers get one core too. Cases about threads undo it."""
    if hasattr(os, "sched_setaffinity"):
        os.environ["BENCHMARK_CORES"] = ",".join(map(str, os.sched_getaffinity(0)))
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(dict.fromkeys(["MANYFIT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"))
    os.environ["JAX_PLATFORMS"] = "cpu"


def main():
    parser, options = arguments()
    devices = options.device or ["cpu"]
    if "cpu" in devices and len(devices) > 1:
        parser.error("the CPU is timed on one core, so it needs a run of its own")
    if devices == ["cpu"]:
        keep_to_one_core()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    import manyfit as mf

    from . import harness, table

    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("_"):
            importlib.import_module(f".{module.name}", __package__)
    if options.list:
        print("\n".join(harness.CASES))
        return 0
    if unknown := [pattern for pattern in options.cases if not fnmatch.filter(harness.CASES, pattern)]:
        parser.error(f"no case matches {', '.join(unknown)}; see --list")
    chosen = [name for name in harness.CASES if any(fnmatch.fnmatch(name, each) for each in options.cases or ["*"])]

    results, failed = {}, False
    for path in options.load or []:
        for heading, rows in table.load(path).items():
            results.setdefault(heading, {}).update(rows)
    present = {} if options.load else {device.name: device.description for device in mf.devices()}
    for device in [] if options.load else devices:
        if device not in present:
            parser.error(f"there is no device {device}; this machine has {', '.join(present)}")
        rows = results.setdefault(heading := f"{device}: {present[device]}", {})
        print(heading)
        for name in chosen:
            try:
                made = harness.CASES[name](device)
                for row in [made] if isinstance(made, harness.Row) else made or []:
                    rows[row.case] = row
                    print(table.line(row), table.verdict(row), flush=True)
            except Exception:
                failed = True
                traceback.print_exc()
            if options.save:
                table.save(results, options.save)
    if options.write:
        table.publish(results)
    return int(failed)


sys.exit(main())
