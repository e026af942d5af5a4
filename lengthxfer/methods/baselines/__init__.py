"""The comparison systems of the first paper, and TF-IDF. None of them can be saved."""
