"""`.pyre` files, and the cache that is made of them."""

import errno
import json
import os
import pickle
import re
import struct
import zlib
from multiprocessing import get_context
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest

import pyre
from core.programs import DOUBLE, SUBTRACT, refusal
from pyre.storage import cache, files
from pyre.storage.artifact import Artifact, decode_artifact, encode_artifact

A = np.float32([1, 2, 3, 4])


@pytest.fixture
def saved(tmp_path):
    pyre.compile(SUBTRACT, "interpreter").save(path := tmp_path / "model.pyre")
    return path


@pytest.mark.parametrize("target", ["interpreter", "host"])
def test_a_saved_program_runs_again_and_can_replace_its_own_file(target, tmp_path):
    pyre.compile(SUBTRACT, target).save(path := tmp_path / "model.pyre")
    loaded = pyre.load(str(path), threads=1)
    loaded.save(path)
    for executable in (loaded, pyre.load(path)):
        np.testing.assert_array_equal(executable(A, A), A * A)


def test_a_program_with_dynamic_shapes_is_saved_with_its_options(toy, tmp_path):
    pyre.compile(DOUBLE.replace("2x2", "?"), "toy", sizes=(1, 2)).save(path := tmp_path / "model.pyre")
    loaded = pyre.load(path, threads=3)
    for executable in (loaded, pickle.loads(pickle.dumps(loaded))):
        np.testing.assert_array_equal(executable(A), 2 * A)
        assert (executable.target.options.sizes, executable.target.options.threads) == ((1, 2), 3)


@pytest.mark.parametrize("share", [False, True])
def test_sections_are_aligned(share, tmp_path):
    sections = {"odd": memoryview(b"abc"), "empty": memoryview(b""), "weights": A.data}
    (path := tmp_path / "a.pyre").write_bytes(
        b"".join(encode_artifact({"target": "none"}, Artifact({"n": 1}, sections)))
    )
    header, artifact = decode_artifact(files.read_file(path, share=share), "a.pyre")
    weights = np.frombuffer(artifact.sections["weights"], np.float32)
    assert (header, artifact.metadata, bytes(artifact.sections["odd"])) == ({"target": "none"}, {"n": 1}, b"abc")
    assert weights.ctypes.data % 4096 == 0 and not weights.flags.writeable and weights.tolist() == A.tolist()


def test_a_cut_file_is_refused(saved):
    data = saved.read_bytes()
    for size in (0, 7, 8, 31, 32, 4096, len(data) - 1):
        saved.write_bytes(data[:size])
        assert ("cut short" if size >= 8 else "not a compiled Pyre program") in refusal(pyre.load, saved)


def test_a_file_of_another_kind_is_told_apart(saved):
    saved.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    assert "is a Git LFS pointer" in refusal(pyre.load, saved)
    (model := saved.with_suffix(".mlir")).write_text(SUBTRACT)
    assert "a model goes to pyre.compile" in refusal(pyre.load, model)


def test_an_altered_file_is_refused(saved):
    data = saved.read_bytes()
    for at in (*range(40), *range(40, len(data), 397)):
        saved.write_bytes(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :])
        assert str(saved) in refusal(pyre.load, saved)
    saved.write_bytes(data + b"\0")
    assert "checksum" in refusal(pyre.load, saved)


def test_a_newer_file_is_refused(saved):
    data = saved.read_bytes()
    saved.write_bytes(data[:8] + struct.pack("<I", 2) + data[12:])
    assert "has format version 2, and this Pyre reads version 1" in refusal(pyre.load, saved)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"target"', b'"tarket"', "'target' is missing from its header"),
        (b'"text"', b'"test"', "'text' is missing from its sections"),
        (b'{"target"', b'["target"', "its header cannot be read"),
        (b'{"target"', b"[" * 4000, "its header cannot be read"),
        (b"interpreter", b"a_later_one", "unknown target 'a_later_one'"),
    ],
)
def test_a_file_with_a_right_checksum_and_a_wrong_header(saved, old, new, message):
    reseal(saved, saved.read_bytes().replace(old, new))
    assert message in refusal(pyre.load, saved)


def reseal(path, data):
    path.write_bytes(data[:12] + struct.pack("<I", zlib.crc32(data[16:])) + data[16:])


def spoiled(value):
    """Each way to give one part of a JSON value another type, or to leave a key out."""
    yield from (other for other in (None, -1, "x", [[]]) if type(other) is not type(value) or other == -1)
    if isinstance(value, dict):
        for key, item in value.items():
            yield {k: v for k, v in value.items() if k != key}
            yield from ({**value, key: other} for other in spoiled(item))
    elif isinstance(value, list) and value:
        yield from ([other, *value[1:]] for other in spoiled(value[0]))


@pytest.mark.parametrize(
    ("target", "text"),
    [("interpreter", SUBTRACT), ("host", SUBTRACT), ("host", SUBTRACT.replace("4x", "?x")), ("riscv32", SUBTRACT)],
    ids=["interpreter", "host", "dynamic", "riscv32"],
)
def test_no_wrong_header_gets_past_the_readers(target, text, tmp_path):
    pyre.compile(text, target).save(path := tmp_path / "model.pyre")
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data, 24)
    for header in spoiled(json.loads(data[32 : 32 + length])):
        reseal(path, data[:32] + json.dumps(header).encode().ljust(length) + data[32 + length :])
        refusal(lambda: pyre.load(path).run("main", []))  # too few inputs, if nothing else is wrong


@pytest.mark.parametrize(
    ("pattern", "new", "message"),
    [
        (rb'"code": \[\d+, \d+', b'"code": [0, 99999', "its section 'code' ends at byte 99999 of "),
        (rb'"main": \[\d+', b'"main": [99999', "@main starts at byte 99999 of "),
        (rb'"main": \[', b'"niam": [', "'main' is missing from its functions"),
        (rb'"main": \[', b'"main": [1, ', "its metadata.entries.main must be a list of 3, not [1, "),
    ],
)
def test_the_wrong_part_of_a_header_is_named(pattern, new, message, tmp_path):
    pyre.compile(SUBTRACT, "x86").save(path := tmp_path / "model.pyre")
    data = path.read_bytes()
    reseal(path, re.sub(pattern, new, data[:4096]).rstrip().ljust(4096) + data[4096:])
    assert message in refusal(lambda: pyre.load(path)(A, A))


def test_what_is_not_a_path():
    assert "takes the path of a .pyre file, not int" in refusal(pyre.load, 3)
    assert "null character" in refusal(pyre.load, "a\0b")


def test_a_full_disk_leaves_the_old_file_and_no_other(saved):
    def write():
        with files.replacing(saved) as file:
            file.write(b"half")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = saved.read_bytes()
    assert "No space left on device" in refusal(write)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def entries():
    return sorted(cache.directory().glob("*.pyre"))


def test_a_program_is_compiled_once_for_each_text_and_options(toy):
    for _ in range(2):
        pyre.compile(SUBTRACT, "toy")
        pyre.compile(SUBTRACT, "toy", sizes=[1])
        executable = pyre.compile(SUBTRACT.replace("subf", "addf"), "toy")
    assert len(toy.log) == len(entries()) == 3
    np.testing.assert_array_equal(executable(A, A), A * A + 2 * A)


def test_modules_are_told_apart_by_their_weights(toy):
    def module(last):
        weights = f"arith.constant dense<{[0] * 199 + [last]}> : tensor<200xi8>"
        return pyre.parse(f"func.func @f() -> tensor<200xi8> {{ %0 = {weights} return %0 : tensor<200xi8> }}")

    assert [pyre.compile(module(last), "toy")()[-1] for last in (1, 2, 1)] == [1, 2, 1]
    assert len(toy.log) == 2


def test_without_the_cache_nothing_is_written(toy):
    pyre.compile(SUBTRACT, "toy", cache=False)
    assert not cache.directory().exists()


def test_a_damaged_entry_is_rebuilt(toy):
    pyre.compile(SUBTRACT, "toy")
    (entry,) = entries()
    entry.write_bytes(entry.read_bytes()[:-1] + b"!")
    for _ in range(2):
        np.testing.assert_array_equal(pyre.compile(SUBTRACT, "toy")(A, A), A * A)
    assert len(toy.log) == 2


def test_the_entries_unused_for_longest_go_first(toy, monkeypatch):
    for age, threads in enumerate((1, 2)):
        known = set(entries())
        pyre.compile(SUBTRACT, "toy", threads=threads)
        (entry,) = set(entries()) - known
        os.utime(entry, (age, age))
    (abandoned := entry.with_name(".0123456789abcdef.partial")).touch()
    os.utime(abandoned, (0, 0))
    monkeypatch.setenv("PYRE_CACHE_BYTES", str(2 * entry.stat().st_size))
    pyre.compile(SUBTRACT, "toy", threads=1)
    pyre.compile(SUBTRACT, "toy", threads=3)
    assert len(entries()) == 2 and not entry.exists() and not abandoned.exists()


def test_a_cache_that_cannot_be_written_is_only_slower(toy, monkeypatch, saved):
    monkeypatch.setenv("PYRE_CACHE_DIR", str(saved / "below-a-file"))
    np.testing.assert_array_equal(pyre.compile(SUBTRACT, "toy")(A, A), A * A)


def square(number):
    return pyre.compile(SUBTRACT, "toy", threads=number % 3)(A, A)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", ["threads", pytest.param("processes", marks=pytest.mark.posix)])
def test_writers_and_readers_share_a_cache_that_keeps_evicting(toy, monkeypatch, workers):
    monkeypatch.setenv("PYRE_CACHE_BYTES", "10000")
    with ThreadPool(4) if workers == "threads" else get_context("fork").Pool(4) as pool:
        np.testing.assert_array_equal(pool.map(square, range(48)), [A * A] * 48)
    pyre.compile(SUBTRACT, "toy", threads=3)
    assert sum(file.stat().st_size for file in cache.directory().iterdir()) <= 10000
