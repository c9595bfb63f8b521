"""Where TensorFlow calls us: the executor, its other native calls, tapes and asserts."""
