"""The cost model, which gives the simulated cycles of one kernel."""
