"""The passes that give tensors buffers, and buffers their places in the arena."""
