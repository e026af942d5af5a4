"""The scripts behind every measured figure in the docs. README.md says how to run them."""
