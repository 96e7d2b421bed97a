"""Linear algebra that follows the structure of the problem."""
