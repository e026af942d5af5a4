"""A trained classifier on raw text, and its folder. Internal; imports nothing that trains."""
