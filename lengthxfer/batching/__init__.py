"""From token ids to batches of arrays. Internal."""
