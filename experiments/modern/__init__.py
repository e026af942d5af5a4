"""Our modern encoder: its pretraining recipe, and what it is worth beside the baselines."""
