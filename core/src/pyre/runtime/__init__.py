"""Programs at run time: their arguments, their state, and loading them."""
