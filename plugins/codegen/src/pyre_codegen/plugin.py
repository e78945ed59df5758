"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, Pipeline, hookimpl

# In the order in which they run.
_PASSES = {
    "kernel-fuse": ("fusion:fuse", "Turn linalg and tensor ops into fused kernels"),
    "kernel-inline-weights": ("narrow.inlining:inline_weights", "Decode narrow weights where they are read"),
    "complex-to-real": ("expand.complex:expand_complex", "Expand complex arithmetic"),
    "kernel-winograd": ("contractions.winograd:winograd", "Convolve 3x3 filters with fewer multiplications"),
    "kernel-round-weights": ("narrow.rounding:round_weights", "Round large weights to few bits"),
    "kernel-round-activations": (
        "narrow.integer_dots:round_activations",
        "Multiply by integer weights with dot instructions",
    ),
    "kernel-pack-bits": ("narrow.bitfields:pack_bits", "Store weights of 2 and 4 bits in words"),
    "kernel-unpad": ("padding.unpad:unpad", "Split windows at the edges of large padded tensors"),
    "kernel-fold-zero-points": (
        "micro.zero_points:fold_zero_points",
        "Move zero points out of integer sums of products",
    ),
    "kernel-peel": ("padding.peel:peel", "Let windows read large images without a padded copy"),
    "kernel-pack": ("contractions.packing:pack", "Lay out contractions' operands for their register tiles"),
    "kernel-spread-reductions": (
        "contractions.spreading:spread_reductions",
        "Cut long reductions into parts for a GPU",
    ),
    "kernel-bufferize": ("buffers.bufferize:bufferize", "Give tensors buffers, updated in place"),
    "kernel-group": ("grouping.chains:group", "Run chains of kernels a few rows at a time"),
    "kernel-index-to-i64": ("micro.integer_widths:index_to_i64", "Keep the type index for offsets alone"),
    "kernel-bound-shifts": ("micro.integer_widths:bound_shifts", "State the range of shifts from tables"),
    "math-fixed-point": ("soft.passes:fixed_point_math", "Compute math functions with integers"),
    "math-polynomial-approximation": ("expand.math:expand_math", "Expand math into arithmetic"),
    "arith-fast-min-max": ("expand.minmax:fast_min_max", "Let min and max ignore NaN"),
    "arith-emulate-unsupported-floats": ("expand.small_floats:emulate_floats", "Compute on narrow floats in f32"),
    "kernel-wide-sums": ("soft.sums:wide_sums", "Add up floats in a 64-bit integer"),
    "arith-soft-float": ("soft.passes:soft_float", "Compute on f32 and f64 with integers"),
    "arith-soft-division": ("soft.passes:soft_division", "Divide 64-bit integers in a routine"),
    "kernel-vectorize": ("micro.vectorize:vectorize", "Give kernels to a microcontroller's vector unit"),
    "kernel-tile": ("tiling:tile", "Choose how each kernel uses vectors and registers"),
    "kernel-plan": ("buffers.arena:place_buffers", "Place all buffers in one arena"),
}


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [Entry("kernel", "pyre_codegen.kernel:kernel", "Fused loops over flat memory")]


@hookimpl
def pyre_passes() -> list[Entry | Pipeline]:
    return [
        *(Entry(name, f"pyre_codegen.{function}", summary) for name, (function, summary) in _PASSES.items()),
        Pipeline(
            "linalg-to-kernels",
            "linalg-core,cse,@before-fusion,kernel-fuse,kernel-inline-weights,@after-fusion",
            "Reduce the std dialects to fused kernels",
        ),
    ]


@hookimpl
def pyre_views() -> list[Entry]:
    return [
        Entry("arena", "pyre_codegen.view.memory:draw_arena", "Where each buffer lies, and for how long"),
        Entry("weights", "pyre_codegen.view.weights:list_weights", "The largest weights, as they are stored"),
    ]
