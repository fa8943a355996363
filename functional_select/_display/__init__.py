"""Plots. Each display keeps its numbers, and imports matplotlib only when it draws."""
