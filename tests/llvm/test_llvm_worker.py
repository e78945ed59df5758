"""The worker calls llvmlite's shared library directly, and must get what llvmlite's own classes get."""

import os
import signal

import llvmlite.binding as llvm
import pytest

import pyre
from pyre_llvm.objects import workers

TEXT = """
define internal void @unused() { ret void }
define float @twice(float %x, i32 %n) {
  %same = add i32 %n, 0
  %y = sitofp i32 %same to float
  %z = fmul float %x, %y
  ret float %z
}
"""
X86 = {"triple": "x86_64-unknown-linux-gnu", "cpu": "haswell", "reloc": "pic", "codemodel": "small"}
RISCV = {"triple": "riscv32-unknown-elf", "features": "+m,+f", "abiname": "ilp32f", "codemodel": "small"}


def through_llvmlite(assembly, optimized, triple, **choices):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine, module = llvm.Target.from_triple(triple).create_target_machine(**choices), llvm.parse_assembly(TEXT)
    module.triple, module.data_layout = triple, str(machine.target_data)
    if optimized:
        passes = llvm.create_new_module_pass_manager()
        passes.add_instruction_combine_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)


@pytest.mark.parametrize("machine", [X86, RISCV], ids=["x86", "riscv"])
@pytest.mark.parametrize("assembly", [False, True])
@pytest.mark.parametrize("optimized", [False, True])
def test_the_code_is_llvmlites(machine, assembly, optimized):
    request = machine | {"optimizations": "InstCombine GlobalDCE" * optimized}
    assert workers.translate([TEXT], request, assembly=assembly) == [through_llvmlite(assembly, optimized, **machine)]


@pytest.mark.parametrize(
    ("text", "triple", "message"),
    [
        ("define nonsense", X86["triple"], "expected type"),
        ("define i32 @f() { %x = add i32 %x, 1\n ret i32 %x }", X86["triple"], "Only PHI nodes"),
        (TEXT, "abacus", "No available targets"),
    ],
)
def test_a_refusal_has_llvms_words(text, triple, message):
    with pytest.raises(pyre.InternalError, match=message):
        workers.translate([text], {"triple": triple})


@pytest.mark.posix
def test_a_worker_outlives_a_ctrl_c_that_the_program_ignores():
    worker = workers._Worker("")
    os.kill(worker.process.pid, signal.SIGINT)
    worker.send({"text": TEXT, "assembly": True, **X86})
    assert b"twice:" in worker.receive()
    worker.stop()
