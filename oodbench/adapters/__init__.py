"""Torch modules and torch data as plugins."""
