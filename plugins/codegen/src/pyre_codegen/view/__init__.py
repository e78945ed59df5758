"""What `pyre view` shows of a plan: its arena and its weights."""
