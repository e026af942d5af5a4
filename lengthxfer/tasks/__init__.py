"""Whole experiments: a config goes in, results come out. Internal."""
