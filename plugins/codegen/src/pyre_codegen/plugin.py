"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, Pipeline, hookimpl


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [Entry("kernel", "pyre_codegen.kernel:kernel", "Fused loops over flat memory")]


@hookimpl
def pyre_passes() -> list[Entry | Pipeline]:
    return [
        Entry("kernel-fuse", "pyre_codegen.fusion:fuse", "Turn linalg and tensor ops into fused kernels"),
        Entry(
            "kernel-inline-weights",
            "pyre_codegen.narrow.inlining:inline_weights",
            "Decode narrow weights where they are read",
        ),
        Entry("kernel-round-weights", "pyre_codegen.narrow.rounding:round_weights", "Round large weights to few bits"),
        Entry(
            "kernel-round-activations",
            "pyre_codegen.narrow.integer_dots:round_activations",
            "Multiply by integer weights with dot instructions",
        ),
        Entry("kernel-pack-bits", "pyre_codegen.narrow.bitfields:pack_bits", "Store weights of 2 and 4 bits in words"),
        Entry(
            "kernel-winograd",
            "pyre_codegen.contractions.winograd:winograd",
            "Convolve 3x3 filters with fewer multiplications",
        ),
        Entry(
            "kernel-pack",
            "pyre_codegen.contractions.packing:pack",
            "Lay out contractions' operands for their register tiles",
        ),
        Entry(
            "kernel-spread-reductions",
            "pyre_codegen.contractions.spreading:spread_reductions",
            "Cut long reductions into parts for a GPU",
        ),
        Entry("kernel-peel", "pyre_codegen.padding.peel:peel", "Let windows read large images without a padded copy"),
        Entry("kernel-bufferize", "pyre_codegen.buffers.bufferize:bufferize", "Give tensors buffers, updated in place"),
        Entry("kernel-group", "pyre_codegen.grouping.chains:group", "Run chains of kernels a few rows at a time"),
        Entry("kernel-tile", "pyre_codegen.tiling:tile", "Choose how each kernel uses vectors and registers"),
        Entry("kernel-plan", "pyre_codegen.buffers.arena:plan", "Place all buffers in one arena"),
        Entry("complex-to-real", "pyre_codegen.expand.complex:expand_complex", "Expand complex arithmetic"),
        Entry("math-polynomial-approximation", "pyre_codegen.expand.math:expand_math", "Expand math into arithmetic"),
        Entry(
            "arith-emulate-unsupported-floats",
            "pyre_codegen.expand.narrow:emulate_floats",
            "Compute on narrow floats in f32",
        ),
        Entry("arith-fast-min-max", "pyre_codegen.expand.minmax:fast_min_max", "Let min and max ignore NaN"),
        Entry("arith-soft-float", "pyre_codegen.soft.passes:soft_float", "Compute on f32 and f64 with integers"),
        Entry("arith-soft-division", "pyre_codegen.soft.passes:soft_division", "Divide 64-bit integers in a routine"),
        Entry("math-fixed-point", "pyre_codegen.soft.passes:fixed_point_math", "Compute math functions with integers"),
        Entry("kernel-wide-sums", "pyre_codegen.soft.sums:wide_sums", "Add up floats in a 64-bit integer"),
        Entry("kernel-unpad", "pyre_codegen.padding.unpad:unpad", "Split windows at the edges of large padded tensors"),
        Entry(
            "kernel-fold-zero-points",
            "pyre_codegen.micro.zero_points:fold_zero_points",
            "Move zero points out of integer sums of products",
        ),
        Entry(
            "kernel-index-to-i64",
            "pyre_codegen.micro.integer_widths:index_to_i64",
            "Keep the type index for offsets alone",
        ),
        Entry(
            "kernel-bound-shifts",
            "pyre_codegen.micro.integer_widths:bound_shifts",
            "State the range of shifts from tables",
        ),
        Entry(
            "kernel-vectorize",
            "pyre_codegen.micro.vectorize:vectorize",
            "Give kernels to a microcontroller's vector unit",
        ),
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
