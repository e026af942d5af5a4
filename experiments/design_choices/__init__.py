"""The studies behind the defaults. None scores a test set."""
