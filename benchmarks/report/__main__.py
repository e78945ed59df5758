"""Takes new results into docs/performance.json, and writes the chart and the tables from that file."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from benchmarks import results
from benchmarks.report import chart
from benchmarks.report.labels import whole_models
from benchmarks.report.tables import SECTIONS

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "docs/performance.json"
MARKED = re.compile(r"(<!-- figures: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def texts(runs: dict[str, results.Run]) -> dict[Path, str]:
    found = {ROOT / "docs/performance.svg": chart.draw(whole_models(runs))}
    for page in (ROOT / "README.md", ROOT / "docs/performance.md"):
        text = page.read_text(encoding="utf-8")
        found[page] = MARKED.sub(lambda marked: f"{marked[1]}{SECTIONS[marked[2]](runs)}\n\n{marked[3]}", text)
    return found


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    either = parser.add_mutually_exclusive_group()
    about = "a file that `python -m benchmarks` wrote; each suite in it replaces the one with the same options"
    either.add_argument("files", nargs="*", default=[], type=Path, metavar="JSON", help=about)
    either.add_argument("--check", action="store_true", help="write nothing, and fail if a file is not current")
    args = parser.parse_args()

    runs: dict[str, results.Run] = {}
    for file in [PUBLISHED, *args.files]:
        try:
            runs |= results.read(file)
        except (OSError, ValueError, TypeError) as error:
            parser.error(f"{file} holds no results: {error}")
    if args.files:
        results.write(runs.values(), PUBLISHED)
    stale = {file: text for file, text in texts(runs).items() if not file.exists() or file.read_text("utf-8") != text}
    for file, text in stale.items():
        if args.check:
            print(f"{file.relative_to(ROOT)} is not current: run python -m benchmarks.report")
        else:
            file.write_text(text, encoding="utf-8")
            print(f"wrote {file.relative_to(ROOT)}")
    return int(args.check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
