"""Array kernels with no model in them. Internal."""
