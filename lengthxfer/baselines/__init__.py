"""Comparison systems that are not Flax models. Internal."""
