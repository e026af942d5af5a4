"""One step and one loop, with optimisers, devices, checkpoints and logs. Internal."""
