"""An exported network written again as a graph that a CPU runs faster."""
