"""Metrics and published figures. Internal."""
