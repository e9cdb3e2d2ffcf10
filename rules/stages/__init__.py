"""Kernels for a function with no convolution, such as a pooling, a normalization or a change of layout."""
