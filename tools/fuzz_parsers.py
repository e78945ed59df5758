"""Fuzzes one of Pyre's parsers with atheris: `python tools/fuzz_parsers.py mlir FOLDER --minutes 20`.

The corpus grows in FOLDER/corpus, where a later run finds it. The shortest input for each distinct failure is saved in
FOLDER/failures with its traceback, and the run goes on. All time is CPU time, so a busy machine cannot fake a hang.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib
import json
import os
import random
import re
import resource
import signal
import struct
import sys
import tempfile
import time
import traceback
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import atheris

INSTRUMENTED = ["pyre", "pyre_std", "pyre_stablehlo", "pyre_tosa", "pyre_codegen", "pyre_spirv", "pyre_tflite"]

with atheris.instrument_imports(include=INSTRUMENTED):
    import pyre
    from pyre import options
    from pyre.cli.literals import show
    from pyre.cli.values import read_arrays
    from pyre.ir import Op, Trait
    from pyre.ir.types import FLOAT_DTYPES
    from pyre.passes.manager import parse_pipeline
    from pyre.plugin import Pipeline
    from pyre.registry import registry
    from pyre.storage.artifact import MAGIC, VERSION, decode_artifact
    from pyre.text import Printer, print_op
    from pyre_spirv.binary import deserialize, serialize
    from pyre_spirv.grammar import OPCODES

ROOT = Path(__file__).parent.parent
MOST_SECONDS, MOST_MEMORY, LONGEST_DIAGNOSTIC = 5, 2 << 30, 2000
EDGES = [0, 1, 2, 3, -1, -2, 7, 8, 64, 65, 255, 65536, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, 2**63, -(2**63)]
# libFuzzer's own limits are on wall time, and end the run.
FLAGS = "-timeout=1000000 -report_slow_units=1000000 -rss_limit_mb=0 -len_control=0 -mutate_depth=3"

Files = Sequence[Path]
Mutator = Callable[[bytes, random.Random], bytes]


class Fault(BaseException):
    """A broken promise. It is no `Exception`, so that no handler in Pyre takes it for its own."""


# What must hold. Any `pyre.Error` that leaves one of these is the right answer to a bad input.


@contextmanager
def accepted(what: str) -> Iterator[None]:
    try:
        yield
    except pyre.Error as error:
        raise Fault(f"{what} is refused: {error.message}") from error


def check_mlir(data: bytes) -> None:
    module = pyre.parse(data)
    with accepted("its printed form"):
        again = pyre.parse(str(module))
    for generic in (False, True):  # the generic form shows what a custom one has lost
        for first, second in zip_longest(*(print_op(m, generic=generic).splitlines() for m in (module, again))):
            if first != second:
                raise Fault(f"this changes:\n{first}\n{second}")


def check_spirv(data: bytes) -> None:
    text = str(deserialize(data))
    with accepted("its printed form"):
        module = pyre.parse(text)
    serialize(module)


def check_tflite(data: bytes) -> None:
    pyre.parse(data[:4] + b"TFL3" + data[8:])


def check_artifact(data: bytes) -> None:
    """An input that is a line of JSON and then the sections gets a right prefix, and so reaches what reads them."""
    if data.startswith(b"{"):
        data = struct.pack("<QQ", 32 + len(data), len(data.partition(b"\n")[0]) + 1) + data
        data = MAGIC + struct.pack("<II", VERSION, zlib.crc32(data)) + data
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        executable = pyre.load(file.name)
        repr(executable)
        if executable.target.name != "spirv":  # whose driver would get the changed shaders
            # All is made ready for the call, which is then refused: changed code must never run.
            executable.run(executable.default_function, "no inputs")


def check_literal(data: bytes) -> None:
    text = data.decode(errors="surrogateescape")
    if not text.endswith((".npy", ".npz")):
        show(*read_arrays([text], []))


def check_pipeline(data: bytes) -> None:
    parse_pipeline(data.decode(errors="surrogateescape"))


# Seeds


def programs(files: Files) -> Iterator[bytes]:
    for path in files:
        for part in path.read_bytes().split(b"// -----") if path.suffix == ".mlir" else ():
            program = re.sub(rb"(?m)^\s*//.*\n", b"", part)
            yield from (len(program) > 1500 and re.findall(rb"(?ms)^func\.func .*?^}$", program)) or [program]
        if path.suffix == ".py":
            yield from re.findall(rb'(?s)"""\\?(\s*(?:func\.func|module|spirv\.module) .*?)"""', path.read_bytes())


def mlir_seeds(files: Files) -> Iterator[bytes]:
    """Whole programs, and each kind of op alone in both of its forms, since a small seed is changed where it counts."""
    with atheris.instrument_imports(include=INSTRUMENTED):
        dialects = [registry().load("dialects", name) for name in registry().names("dialects")]
        kinds = {kind for dialect in dialects for kind in dialect.ops.values()}
    examples: dict[object, Op] = {}
    for program in programs(files):
        yield program
        with suppress(pyre.Error):
            examples |= {(op.name, *op.attrs): op for op in pyre.parse(program).walk()}
    for op in examples.values():
        yield from (alone(op, Printer(generic)).encode(errors="surrogateescape") for generic in (False, True))
    for kind in kinds - {type(op) for op in examples.values()}:
        yield from (guessed(kind, each).encode() for each in ("i32", "vector<2xf32>", "tensor<2x2xf32>"))


def alone(op: Op, printer: Printer) -> str:
    """A function that holds `op` and the constants that it uses."""
    used = dict.fromkeys([*op.operands, *op.captures()])
    constants = [v.owner for v in used if isinstance(v.owner, Op) and Trait.ConstantLike in v.owner.traits]
    arguments = printer.arguments(value for value in used if value.owner not in constants)
    body = "\n".join(map(printer.op, [*constants, op]))
    return body if Trait.Isolated in op.traits else f"func.func @f({arguments}) {{\n{body}\nreturn\n}}"


def guessed(kind: type[Op], type: str) -> str:
    """For an op that no program has: the right number of operands, and the names of its attributes."""
    count, attrs = len(kind.schema.operands), ", ".join(f"{key} = 1" for key in kind.schema.required)
    op = f'"{kind.name}"({", ".join(["%x"] * count)}) {{{attrs}}} : ({", ".join([type] * count)}) -> {type}'
    return f"func.func @f(%x: {type}) {{\n%0 = {op}\nreturn\n}}"


def spirv_seeds(files: Files) -> Iterator[bytes]:
    yield from (path.read_bytes() for path in files if path.suffix == ".spv")
    for program in programs(files):
        if b"spirv.module" in program:
            with suppress(pyre.Error):
                yield serialize(pyre.parse(program))


PROGRAMS = [
    "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }",
    "func.func @f(%x: tensor<?x2xi8>) -> tensor<?x2xi8> { return %x : tensor<?x2xi8> }",
    "module attributes {pyre.state = [dense<1> : tensor<2xi32>]} {"
    " func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> { return %x : tensor<2xi32> } }",
]


def artifact_seeds(files: Files) -> Iterator[bytes]:
    for program in PROGRAMS:
        for target in registry().names("targets"):
            with suppress(pyre.Error), tempfile.TemporaryDirectory() as folder:
                pyre.compile(program, target).save(path := Path(folder, "seed.pyre"))
                yield path.read_bytes()[:100]
                yield unsealed(path.read_bytes())


def unsealed(data: bytes) -> bytes:
    """What `check_artifact` takes. The runtime's machine code is left out, so that Pyre uses its own."""
    header, artifact = decode_artifact(memoryview(data), "a seed")
    places, body = {}, b""
    for name, section in artifact.sections.items():
        if not name.startswith("runtime"):
            kept = bytes(section[:400])
            places[name], body = [len(body), len(kept)], body + kept
    return json.dumps({**header, "metadata": artifact.metadata, "sections": places}).encode() + b"\n" + body


def literal_seeds(files: Files) -> Iterator[bytes]:
    yield from [b"random", b"f32=nan", b"2xi1=true false", b"2x2xf16=[[1, -inf], [0x7C00, 2e-3]]", b"0x3xf64="]
    yield from [b"2xcomplex<f32>=(1,2) (3,4)", b"2x!quant.uniform<i8:f32, 0.5:3>=1 2", b"1x1xindex=0x10"]
    for element in ("i2", "ui4", "si8", "i48", "ui64", *FLOAT_DTYPES):
        yield f"2x{element}=0 1".encode()


def pipeline_seeds(files: Files) -> Iterator[bytes]:
    yield from [b"builtin.module(func.func(cse, dce), inline)", b"@specialize,cse{a='b c' d=\"e\" f=1,2,g}"]
    for name in registry().names("passes"):
        _, record = registry().find("passes", name)
        if isinstance(record, Pipeline):
            yield from [name.encode(), record.passes.encode()]
        else:
            keys = options.declared(registry().load("passes", name))
            yield f"{name}{{{' '.join(f'{key}=1' for key in keys)}}}".encode()


# Mutators


class TokenMutator:
    """Changes text a token or a phrase at a time, into what the seeds have in such places."""

    NUMBER, NAME = rb"-?\d+(?:\.\d*(?:e[-+]?\d+)?)?", rb"[%@^#!]?[A-Za-z_][\w.]*|[%^]\d+"
    TOKEN = re.compile(rb'"[^"\n]*"|%b|(?<=[\d?*])x|%b|\s+|.' % (NUMBER, NAME))
    ODD_NUMBERS = [*(b"%d" % n for n in EDGES), *b'? 1.5 1e400 0x7FC00000 true null "" [] {}'.split(), b"9" * 4400]

    def __init__(self, seeds: Sequence[bytes]) -> None:
        self.seeds = [self.TOKEN.findall(seed) for seed in seeds]
        self.by_kind = defaultdict(list, {b"number": list(self.ODD_NUMBERS)})
        for token in sorted({token for seed in self.seeds for token in seed if self.kind(token) != b"number"}):
            self.by_kind[self.kind(token)].append(token)

    @staticmethod
    def kind(token: bytes) -> bytes:
        if re.match(rb"-?\d", token):
            return b"number"
        if re.match(rb"[suif]+\d|bf16|index$", token):
            return b"type"
        if token[:1].isalpha():
            return token.partition(b".")[0] if b"." in token else b"word"
        return token[:1] if token[:1] in b'%@^#!"' else b"mark"

    def __call__(self, data: bytes, rng: random.Random) -> bytes:
        tokens = self.TOKEN.findall(data)
        at = max(rng.choices(range(len(tokens)), k=3), key=lambda i: tokens[i][-1:].isalnum())  # mostly not a mark
        old, end = tokens[at], at + rng.choice([1, 2, 3, 3, 5, 8, 20])
        new = rng.choice(self.by_kind[self.kind(old)] or [old])
        match rng.randrange(10):
            case 0 | 1:
                tokens[at] = new
            case 2:
                tokens[at] = rng.choice([token for token in tokens if self.kind(token) == self.kind(old)])
            case 3:
                tokens = [new if token == old else token for token in tokens]
            case 4:
                del tokens[at:end]
            case 5:
                tokens[at:end] *= rng.choice([2, 2, 2, 2, 3, 70, 600])
            case 6 | 7:  # everywhere, so that a type stays in step with its other mentions
                before, after = b"".join(tokens[max(at - 2, 0) : at]), b"".join(tokens[at + 1 : end + 1])
                edited = rng.choice([new + after, b"".join(tokens[at : at + 2]) + old + after, after[1:]])
                return data.replace(before + old + after, before + edited)
            case _:
                return self.grafted(tokens, rng)
        return b"".join(tokens)

    def grafted(self, tokens: list[bytes], rng: random.Random) -> bytes:
        """Replace a stretch by one of a seed that begins and ends with the same tokens."""
        at, other = rng.randrange(len(tokens)), rng.choice(self.seeds)
        end = min(at + rng.choice([1, 2, 4, 8, 16]), len(tokens) - 1)
        start = rng.choice([i for i, token in enumerate(other) if token == tokens[at]] or [0])
        stop = next((i for i in range(start + rng.choice([1, 4, 16]), len(other)) if other[i] == tokens[end]), start)
        return b"".join(tokens[:at] + other[start:stop] + tokens[end:])


class InstructionMutator:
    """Changes a SPIR-V binary an operand or an instruction at a time, and keeps the lengths right."""

    def __init__(self, seeds: Sequence[bytes]) -> None:
        self.known = [instruction for seed in seeds for instruction in self.instructions(seed)]

    @staticmethod
    def instructions(data: bytes) -> list[list[int]]:
        """Each is its opcode and then its operands."""
        words, found, at = memoryview(data[: len(data) & -4]).cast("I").tolist(), [], 5
        while at < len(words):
            length = words[at] >> 16 or 1
            found.append([words[at] & 0xFFFF, *words[at + 1 : at + length]])
            at += length
        return found

    def __call__(self, data: bytes, rng: random.Random) -> bytes:
        code = self.instructions(data) or [[0]]
        chosen = code[at := rng.randrange(len(code))]
        place, peer = rng.randrange(len(chosen)), rng.choice([other for other in code if other[0] == chosen[0]])
        match rng.randrange(10):
            case 0 | 1:
                chosen[place] = rng.choice(peer[place : place + 1] or peer)
            case 2:
                chosen[place] = rng.choice(rng.choice(code))
            case 3:
                chosen[place] = rng.choice([*EDGES, chosen[place] + 1, chosen[place] - 1, rng.randrange(64)])
            case 4:
                chosen[0] = rng.choice(list(OPCODES.by_number))
            case 5:
                chosen[1 + place :] = rng.choice([[], chosen[place:], chosen[2 + place :]])
            case 6:
                del code[at : at + rng.choice([1, 1, 2, 5])]
            case 7:
                code.insert(rng.randrange(len(code)), code.pop(at))
            case 8:
                code.insert(at, rng.choice(self.known))
            case _:  # all that used one id now use another
                old, new = chosen[place], rng.choice(peer[place : place + 1] or peer)
                code[at:] = [[opcode, *(new if w == old else w for w in rest)] for opcode, *rest in code[at:]]
        words = [word for opcode, *rest in code for word in (len(rest) + 1 << 16 | opcode & 0xFFFF, *rest)]
        return data[:20] + struct.pack(f"{len(words)}I", *(word & 0xFFFFFFFF for word in words))


def tflite_seeds(files: Files) -> Iterator[bytes]:
    sys.path.append(str(ROOT / "tests"))
    cases = importlib.import_module("tflite_cases")
    yield from (importlib.import_module("tflite_models").write(cases.graph_of(name)) for name in cases.CASES)
    yield from (path.read_bytes() for path in files if path.suffix == ".tflite")


def mutate_words(data: bytes, rng: random.Random) -> bytes:
    """Changes a few numbers of a flatbuffer in place, so that most of its offsets stay right."""
    changed = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data)) // (size := rng.choice([1, 2, 4, 4, 4])) * size
        old = int.from_bytes(changed[at : at + size], "little")
        new = rng.choice([rng.choice(EDGES), old + rng.choice([-4, -1, 1, 4]), rng.randrange(160)])
        changed[at : at + size] = (new % 256**size).to_bytes(size, "little")
    return bytes(changed)


class Parser(NamedTuple):
    check: Callable[[bytes], None]
    seeds: Callable[[Files], Iterator[bytes]]
    mutator: Callable[[Sequence[bytes]], Mutator] = TokenMutator
    longest: int = 6000  # bytes of an input


PARSERS = {
    "mlir": Parser(check_mlir, mlir_seeds),
    "spirv": Parser(check_spirv, spirv_seeds, InstructionMutator, longest=4000),
    "pyre": Parser(check_artifact, artifact_seeds),
    "tflite": Parser(check_tflite, tflite_seeds, lambda seeds: mutate_words),
    "literal": Parser(check_literal, literal_seeds),
    "pipeline": Parser(check_pipeline, pipeline_seeds),
}


# Running


def on_timer(number: int, frame: FrameType | None) -> None:
    raise Fault("it hangs")


def failure(parser: Parser, data: bytes) -> BaseException | None:
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    try:
        parser.check(data)
    except pyre.Error as error:
        if isinstance(error, pyre.InternalError) or isinstance(error.__cause__, MemoryError):
            return error.__cause__ or error
        if len(str(error).encode(errors="replace")) > LONGEST_DIAGNOSTIC:
            return error
    except (Exception, Fault) as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return None


def name_of(error: BaseException) -> str:
    """The same for failures of the same kind: where in Pyre it was raised, or else how its message begins."""
    if frames := [frame for frame in traceback.extract_tb(error.__traceback__) if "/src/pyre" in frame.filename]:
        return f"{type(error).__name__}-{Path(frames[-1].filename).stem}-{frames[-1].lineno}"
    return "-".join(re.findall(r"(?<![\w%@])[A-Za-z_.]{2,}", str(error))[:9])[:100]


def fuzz(parser: Parser, folder: Path, minutes: float, files: Files) -> None:
    corpus, failures = folder / "corpus", folder / "failures"
    corpus.mkdir(parents=True, exist_ok=True)
    failures.mkdir(exist_ok=True)
    os.environ["PYRE_CACHE_DIR"] = str(folder / "cache")
    seeds = [seed for seed in parser.seeds(files) if 0 < len(seed) <= parser.longest]
    for seed in seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    mutator, start, runs = parser.mutator(seeds), time.process_time(), 0
    shortest: dict[str, int] = {}

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        rng = random.Random(seed)
        return mutator(data, rng)[:longest] if data and rng.random() < 0.8 else atheris.Mutate(data, longest)

    def run(data: bytes) -> None:
        nonlocal runs
        runs += 1
        if (error := failure(parser, data)) and len(data) < shortest.get(name := name_of(error), sys.maxsize):
            shortest[name] = len(data)
            (failures / name).write_bytes(data)
            (failures / f"{name}.txt").write_text("".join(traceback.format_exception(error)), errors="replace")
        if (spent := (time.process_time() - start) / 60) >= minutes:
            print(f"{runs} inputs in {spent:.1f} minutes; {len(shortest)} kinds of failure in {failures}", flush=True)
            os._exit(bool(shortest))  # libFuzzer cannot be told to stop

    warnings.simplefilter("error")
    signal.signal(signal.SIGVTALRM, on_timer)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    flags = [f"-max_len={parser.longest}", f"-artifact_prefix={failures}/", *FLAGS.split()]
    atheris.Setup([sys.argv[0], str(corpus), *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("parser", choices=PARSERS)
    command.add_argument("folder", type=Path)
    command.add_argument("--minutes", type=float, default=20)
    command.add_argument(
        "--seeds", type=Path, action="append", default=[], help="a folder of .mlir, .spv and .tflite files"
    )
    given = command.parse_args()
    files = [path for top in (ROOT / "tests", ROOT / "examples", *given.seeds) for path in sorted(top.rglob("*"))]
    fuzz(PARSERS[given.parser], given.folder, given.minutes, files)


if __name__ == "__main__":
    main()
