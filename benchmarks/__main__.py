"""Times Pyre beside its peers, on Linux. Run nothing else meanwhile.

run      the median of the rounds, each the median of its calls; +- is half their range
compile  from the program to its first result, less one ordinary call
peak     the memory until that result, with the compiler's
lead     the fastest peer's time over Pyre's: under 1 is a loss

The status is 1 if Pyre gave no right result on a workload, or missed a bar.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
import traceback
from dataclasses import fields
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks import bars, results, running
from benchmarks.harness.engines import ENGINES, IREE_FLAGS
from benchmarks.settings import Settings
from benchmarks.suites import SUITES, WHOLE_MODELS, Suite, choose

ENGINE_NAMES = [*(name for name in ENGINES if name != "interpreter"), "llama.cpp", "xdsl"]
ENGINE_NAMES += [f"iree:{flags}" for flags in IREE_FLAGS]


def _parser() -> argparse.ArgumentParser:
    suites = "\n".join(f"  {suite.name:13}{suite.about}" for suite in SUITES.values())
    files = "  FILE.tflite  a model of yours, beside LiteRT\n  FILE.py      a list WORKLOADS, as in benchmarks/suites"
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"suites:\n{suites}\n{files}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"by default {', '.join(WHOLE_MODELS)}")
    add("-k", dest="pattern", default="", metavar="REGEX", help="only the workloads whose name matches")
    add("--engines", type=lambda text: text.split(","), metavar="A,B", help=f"only these of {', '.join(ENGINE_NAMES)}")
    add("--threads", type=int, metavar="N", help="pin every engine to the same N cores; each suite has its default")
    add("--option", action="append", default=[], metavar="KEY=VALUE", help="an option for Pyre, such as cpu=haswell")
    add("--rounds", type=int, metavar="N", help="each suite has its default")
    add("--seconds", type=float, default=0.15, help="of one engine's turn in a round")
    add("--timeout", type=float, default=900, help="seconds for one compile or turn")
    add("--cold", action="store_true", help="IREE and Inductor compile again, and use no cache")
    add("--gigabytes", type=float, default=3, help="for weights, whose limits need about %(default)s")
    add("--json", type=Path, default=Path("build/benchmarks.json"), metavar="FILE", help="by default %(default)s")
    group = parser.add_argument_group("bars, on the geometric mean of all the workloads that ran")
    for name, bar in bars.BARS.items():
        group.add_argument(f"--{name}", dest=name, type=float, metavar="X", help=bar.about)
    return parser


def _settings(args: argparse.Namespace, suite: Suite) -> Settings:
    cores = len(os.sched_getaffinity(0))
    re.compile(args.pattern)
    if unknown := set(args.engines or ()) - set(ENGINE_NAMES):
        raise ValueError(f"there is no engine {', '.join(sorted(unknown))}")
    if args.threads is not None and not 1 <= args.threads <= cores:
        raise ValueError(f"--threads must be from 1 to {cores}")
    if args.rounds is not None and args.rounds < 1:
        raise ValueError("--rounds must be at least 1")
    if not all("=" in option for option in args.option):
        raise ValueError("--option takes KEY=VALUE")
    given: dict[str, Any] = vars(args) | {
        "threads": args.threads or min(suite.threads, cores),
        "options": dict(option.split("=", 1) for option in args.option),
        "retry_below": vars(args)["min-each-vs-best"] or 0,
    }
    return Settings(**{field.name: given[field.name] for field in fields(Settings)})


def main() -> int:
    parser = _parser()
    args = parser.parse_intermixed_args()
    try:
        chosen = {suite: _settings(args, suite) for suite in choose(args.suites)}
    except (ValueError, re.error) as error:
        parser.error(str(error))

    runs: dict[Suite, results.Run] = {}
    failures = []
    for suite, settings in chosen.items():
        try:
            run = running.run(suite, settings)
        except ModuleNotFoundError as error:
            failures.append(f"{suite.name} needs {error.name}: pip install -r benchmarks/requirements.txt")
        except Exception as error:  # the other suites can still run
            traceback.print_exc()
            failures.append(f"{suite.name}: {type(error).__name__}: {error}")
        else:
            if run.rows:
                runs[suite] = run
                results.write(runs.values(), args.json)
    if not runs and not failures:
        failures.append(f"no workload matches {args.pattern!r}")

    for suite, run in runs.items():
        ours = {name: row["pyre"].status for name, row in run.rows.items() if "pyre" in row}
        failures += [f"{name}: {status}" for name, status in ours.items() if status != "ok"]
        if suite.has_peers and (series := bars.series(run.rows.items())):
            means = (
                f"{name} {geometric_mean(each):.2f} ({len(each)}/{len(run.rows)})" for name, each in series.items()
            )
            print(f"{suite.name}, geometric means: {', '.join(means)}")
    compared = [row for suite, run in runs.items() if suite.has_peers for row in run.rows.items()]
    failures += bars.misses(compared, {name: limit for name in bars.BARS if (limit := vars(args)[name]) is not None})
    for failure in failures:
        print(f"FAIL {failure}")
    if runs:
        print(f"wrote {args.json}")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
