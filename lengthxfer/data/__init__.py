"""From raw files to batches of token ids. Internal."""
