"""Time and memory. Run nothing beside these scripts."""
