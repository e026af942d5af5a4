"""One file for each method, and the table of them. Internal."""
