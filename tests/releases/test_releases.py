"""What each release printed and compiled still gives the same results. tools/store_release.py makes the zips."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import pyre
from pyre import system
from pyre.runtime.arrays import difference

HERE = Path(__file__).parent
HOSTS = {"x86": "x86_64", "aarch64": "aarch64"}  # their files are for Linux


def stored(suffix):
    files = []
    for release in sorted(HERE.glob("*.zip")):
        with zipfile.ZipFile(release) as archive:
            files += [f"{release.stem}/{name}" for name in archive.namelist() if name.endswith(suffix)]
    return files


@pytest.fixture(scope="module")
def unzipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    for release in HERE.glob("*.zip"):
        with zipfile.ZipFile(release) as archive:
            archive.extractall(folder / release.stem)
    return folder


def assert_results(executable, folder):
    with np.load(folder / "inputs.npz") as inputs, np.load(folder / "results.npz") as results:
        found = [result for _ in range(2) for result in executable.run("main", list(inputs.values()))]
        for got, want in zip(found, results.values(), strict=True):
            assert not difference(got, want)


def test_this_release_is_stored():
    assert (HERE / f"{pyre.__version__}.zip").exists(), "run python tools/store_release.py"


@pytest.mark.parametrize("file", stored(".mlir"))
def test_printed_programs(file, unzipped):
    path = unzipped / file
    assert_results(pyre.compile(path, "interpreter"), path.parent)


@pytest.mark.parametrize("options", [{"cpu": "haswell"}, {"winograd": False}, {"winograd": True}])
def test_a_file_that_records_no_options_promises_none(options, unzipped):
    with pytest.raises(pyre.Error, match="options that it does not record"):
        pyre.load(unzipped / "0.1.0/loop/x86.pyre", **options)


@pytest.mark.parametrize("file", stored(".pyre"))
def test_compiled_programs(file, unzipped, runnable):
    path = unzipped / file
    if path.stem in HOSTS and not (system.HERE.system == "linux" and system.runs_here(HOSTS[path.stem])):
        with pytest.raises(pyre.Error, match=f"this is {system.HERE}"):
            pyre.load(path)()
        return
    runnable(path.stem)
    assert_results(pyre.load(path, **{"threads": 2} if path.stem in HOSTS else {}), path.parent)
