"""Curves as users hold them: containers, positions, and which curves repeat each other."""
