"""What this plugin adds to Pyre."""

from pyre.plugin import Entry, hookimpl


@hookimpl
def pyre_dialects() -> list[Entry]:
    return [
        Entry("spirv", "pyre_spirv.dialect:spirv", "SPIR-V compute shaders"),
        Entry("spv", "pyre_spirv.dialect:spv", "The older name of spirv"),
    ]


@hookimpl
def pyre_commands() -> list[Entry]:
    return [Entry("translate", "pyre_spirv.translate:translate", "Translate between SPIR-V's text and its binary.")]


@hookimpl
def pyre_passes() -> list[Entry]:
    return [
        Entry("spirv-count-loops", "pyre_spirv.codegen.counting:count_loops", "Make a for of a while that counts"),
        Entry("spirv-extended-products", "pyre_spirv.codegen.products:extended_products", "Multiply without i64"),
        Entry("spirv-outline", "pyre_spirv.codegen.outline:outline", "Move scalar work and small loops into kernels"),
        Entry(
            "spirv-lower-abi-attrs", "pyre_spirv.passes.abi:lower_abi_attrs", "Make entry points and their variables"
        ),
        Entry("spirv-rewrite-inserts", "pyre_spirv.passes.inserts:rewrite_inserts", "Join inserts into a construct"),
        Entry("spirv-update-vce", "pyre_spirv.passes.requirements:update_vce", "Work out what each module requires"),
    ]


@hookimpl
def pyre_targets() -> list[Entry]:
    return [Entry("spirv", "pyre_spirv.target:Spirv", "GPUs, through Vulkan")]
