"""From LLVM IR to machine code: the processes that run LLVM, the linker, and the files for a C program."""
