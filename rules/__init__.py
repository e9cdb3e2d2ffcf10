"""Schedule rules: each maps a convolution block onto some of a device's units."""
