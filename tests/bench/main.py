"""Runs parts of the benchmark, keeps their results in the build folder, and prints the tables."""

import argparse
import importlib
import json
import resource
import time
from pathlib import Path

from harness import BUILD

import report

RESULTS = BUILD / "bench"
TITLES = {
    "reads": "Reads",
    "commands": "Commands",
    "inbox": "The inbox",
    "shipping": "Shipping a program",
    "workers": "Workers and memory",
    "serving": "Serving",
    "placement": "Placement",
    "jobs": "Jobs",
    "logs": "Logs",
    "tls": "TLS",
    "storm_mount": "A Storm mount",
    "scale": "Scale, with simulated supervisors",
    "changes": "The cost of a change",
    "million": "A million workers, with simulated supervisors",
    "soak": "Soak",
    "baseline": "Against an earlier commit",
}
# The baseline is for judging a change, and is no figure of today's product.
PUBLISHED = [name for name in TITLES if name != "baseline"]


def run_part(name):
    print(f"==== {name}", flush=True)
    began = time.monotonic()
    result = report.Result(TITLES[name])
    before = report.processor_time()
    importlib.import_module(name).run(result)
    stolen, total = (now - then for now, then in zip(report.processor_time(), before))
    result.stolen = stolen / total
    (RESULTS / f"{name}.json").write_text(json.dumps(vars(result)))
    print(f"==== {name} took {time.monotonic() - began:.0f} s", flush=True)


def last_results():
    files = {name: RESULTS / f"{name}.json" for name in PUBLISHED}
    return {name: report.Result(**json.loads(file.read_text()))
            for name, file in files.items() if file.exists()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*",
                        help=f"of {', '.join(TITLES)}; by default, all but the last")
    parser.add_argument("--publish", type=Path, metavar="PAGE",
                        help="run nothing, and put the last results into this page")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(TITLES):
        parser.error(f"no part is called {unknown.pop()}: choose from {', '.join(TITLES)}")
    if arguments.publish:
        report.publish(last_results(), TITLES.values(), arguments.publish)
        return

    # A thousand simulated supervisors hold four descriptors each.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    RESULTS.mkdir(exist_ok=True)
    for name in arguments.parts or PUBLISHED:
        run_part(name)
    report.write(last_results(), RESULTS / "performance.md")
    print(f"The tables and the plot are in {RESULTS}.")


if __name__ == "__main__":
    main()
