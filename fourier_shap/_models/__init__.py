"""The user's model: which output to read, how to call it on mixed rows, and what is inside it."""
