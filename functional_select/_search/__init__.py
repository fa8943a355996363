"""The search for the best subset."""
