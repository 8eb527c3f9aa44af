"""Samples, where their content lives, and how it is fetched."""
