"""The user's rows: containers, cells as numbers, columns as players, and the background."""
