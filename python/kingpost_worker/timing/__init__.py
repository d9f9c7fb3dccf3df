"""Making the timed calls, by the worker's clock, a GPU's or the harness's."""
