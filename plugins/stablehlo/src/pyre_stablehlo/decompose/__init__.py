"""The pass `stablehlo-decompose`: rewrites compound ops as the plain ones that `stablehlo-to-linalg` knows."""

from __future__ import annotations

from collections.abc import Iterable

from pyre.ir import FunctionLike, Module, Op, Type, leaves
from pyre.passes import PassManager, rewrite
from pyre_stablehlo.on_demand import imported, patterns_of
from pyre_stablehlo.ops.constraints import is_quantized

DECOMPOSITIONS = {
    "batch_norm:inference": "batch_norm_inference",
    "batch_norm:training": "batch_norm_training",
    "batch_norm:gradients": "batch_norm_grad",
    "collectives:exchange_alone": (
        "all_gather all_reduce all_to_all collective_broadcast collective_permute collective_reduce "
        "cross-replica-sum reduce_scatter"
    ),
    "collectives:first_process": "partition_id replica_id",
    "collectives:empty_token": "after_all create_token",
    "collectives:refuse_transfer": "infeed outfeed recv send",
    "collectives:run_at_once": "async_start",
    "custom_calls:expand": "custom_call",
    "factorizations:decompose_cholesky": "cholesky",
    "factorizations:decompose_solve": "triangular_solve",
    "fft:fft": "fft",
    "random:generate_bits": "rng_bit_generator",
    "random:draw": "rng",
}


def decompose(module: Module) -> None:
    ops = module.walk()
    types = _types_in(ops)
    if any(map(is_quantized, types)):
        imported(__name__, "quantized:legalize_quant")(module)
    if any(op.name == "stablehlo.while" for op in ops):
        imported(__name__, "unroll:unroll_short_loops")(module)
    rewrite(module, patterns_of(__name__, DECOMPOSITIONS))
    if any(str(type) == "!stablehlo.token" for type in types):
        imported(__name__, "collectives:remove_tokens")(module)
    PassManager(verify_each=False).run(module, "symbol-dce")  # of the functions that custom calls called back


def _types_in(ops: Iterable[Op]) -> set[Type]:
    """The element types of their values and signatures, inside tuples too."""
    types = set[Type]()
    for op in ops:
        types.update(op.result_types)
        types.update(value.type for region in op.regions for block in region.blocks for value in block.arguments)
        if isinstance(op, FunctionLike):
            types.update(op.function_type.inputs, op.function_type.results)
    return {type.element for type in leaves(list(types))}
