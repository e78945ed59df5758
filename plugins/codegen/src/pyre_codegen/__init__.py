"""Fusion, layouts, memory plans and loop schedules for Pyre's targets.

`kernel` is the dialect, `analysis` reads it and `builder` makes it. `pipeline` has the order of the passes: `fusion`,
`narrow`, `padding`, `contractions`, `buffers`, `grouping`, `expand` and `tiling`, with `micro` and `soft` for
microcontrollers. `schedule` then writes the loops.
"""
