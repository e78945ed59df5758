"""Int8 convolutions go to a small C library, and the rest to another target."""
