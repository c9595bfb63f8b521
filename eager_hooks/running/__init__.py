"""From a draft that is cut to its results, by an executable or by kernels."""
