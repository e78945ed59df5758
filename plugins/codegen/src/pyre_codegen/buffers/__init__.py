"""Memory: the passes that give tensors buffers, and buffers their places in the arena; and the store of weights."""

from pyre_codegen.buffers.aliases import Aliases, take_aliases
from pyre_codegen.buffers.arena import arena_bytes
from pyre_codegen.buffers.weight_store import Weight, WeightStore, address_slots

__all__ = ["Aliases", "Weight", "WeightStore", "address_slots", "arena_bytes", "take_aliases"]
