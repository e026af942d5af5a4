"""Many runs from one command: the plan, its stored cells, and their tables."""
