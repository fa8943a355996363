"""The candidates: families of features, their names and their places."""
