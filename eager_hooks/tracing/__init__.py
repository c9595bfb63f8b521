"""The trace, and how each thread's draft walks down it until it is cut."""
