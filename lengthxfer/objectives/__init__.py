"""Pure losses, and the stages in which a method minimises them. Internal."""
