"""The surrogate: a basis for each player, and a sparse expansion of the model in it."""
