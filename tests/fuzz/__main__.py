"""A long run of random programs: `cd tests && python -m fuzz --seconds 600`."""

import argparse
import itertools
import sys
import time
from pathlib import Path

import numpy as np

import pyre
from fuzz.trials import assert_right_each_time, draw_symbolic_trial, draw_trial
from pyre.debug.shrink import Case, shrink


def fault(source, calls, exact, setup):
    try:
        assert_right_each_time(source, calls, exact, setup)
    except (AssertionError, pyre.Error) as error:
        return f"{type(error).__name__}: {error}"
    return None


def shrunk(text, inputs, setup, kind):
    """All of its results are compared within their tolerances, since any value may become one."""

    def fails(case):
        found = all(array is not None for array in case.inputs) and fault(case.module, [case.inputs], 0, setup)
        return bool(found) and found.partition(":")[0] == kind

    case = shrink(Case(pyre.parse(text), inputs), fails)
    return str(case.module), case.inputs


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="run only these")
    parser.add_argument("--first", type=int, default=0, help="the seed to count up from")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--target", default="host")
    parser.add_argument("--symbolic", action="store_true", help="draw symbolic sizes, for the host")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="shrink each failing program and save it here")
    given = parser.parse_args()

    deadline, count, failed = time.monotonic() + given.seconds, 0, []
    for seed in given.seeds or itertools.count(given.first):
        if time.monotonic() > deadline:
            break
        count += 1
        text, inputs, exact, setup = draw_symbolic_trial(seed) if given.symbolic else draw_trial(seed, given.target)
        if found := fault(text, inputs if given.symbolic else [inputs], exact, setup):
            failed.append(seed)
            print(f"seed {seed}, {setup}: {found[:400]}", flush=True)
            if given.keep and not given.symbolic:
                text, inputs = shrunk(text, inputs, setup, found.partition(":")[0])
                given.keep.mkdir(parents=True, exist_ok=True)
                (given.keep / f"{seed}.mlir").write_text(text)
                np.savez(given.keep / f"{seed}.npz", *inputs)
    print(f"{count} programs, {len(failed)} failed", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
