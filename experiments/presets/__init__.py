"""The accuracy of the two presets."""
