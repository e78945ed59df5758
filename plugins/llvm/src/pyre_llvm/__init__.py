"""LLVM code generation and a native runtime for Pyre's targets."""
