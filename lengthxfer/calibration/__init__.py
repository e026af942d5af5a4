"""Correcting a scorer's probabilities for the target's texts. Internal."""
