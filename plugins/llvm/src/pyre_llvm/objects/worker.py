"""Turns LLVM IR into machine code. As a script, it serves requests from its standard input.

LLVM aborts the process on some errors and holds a global lock, so programs are compiled in processes of their own.
This file imports nothing of Pyre's, so that they start quickly.
"""

import gc
import pickle
import signal
import sys


def translate(text: str, assembly: bool, triple: str, optimizations: str = "", **machine: str) -> bytes:
    """`optimizations` names passes of LLVM's as llvmlite does, with spaces between them."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    generator = llvm.Target.from_triple(triple).create_target_machine(opt=2, **machine)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = triple, str(generator.target_data)
        module.verify()
        if optimizations:
            passes = llvm.create_new_module_pass_manager()
            for name in optimizations.split():
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, llvm.create_pass_builder(generator, llvm.create_pipeline_tuning_options()))
        return generator.emit_assembly(module).encode() if assembly else generator.emit_object(module)


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    gc.disable()
    import llvmlite.binding as llvm  # while the parent is still busy with its passes

    gc.freeze()
    gc.enable()
    for flag in sys.argv[1:]:
        llvm.set_option("pyre", flag)
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            reply: bytes | str = translate(**request)
        except RuntimeError as error:
            reply = str(error)
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
