"""From text to segments and token ids. Internal."""
