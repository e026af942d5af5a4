"""How much is taken in."""

# Beyond these, input is refused. They lie far above real use, and usually mean a misread file.
MOST_CHARACTERS = 20_000_000  # In one text: over three million words.
MOST_CLASSES = 1000
TEXT_TOO_LONG = f"a text is over the limit of {MOST_CHARACTERS:,} characters; split it"

# Prediction holds no more than this, and one text, in memory.
TEXTS_AT_ONCE = 4096
CHARACTERS_AT_ONCE = 1_000_000
