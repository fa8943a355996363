"""Blinders, which estimate conditional means given many subsets of the candidates."""
