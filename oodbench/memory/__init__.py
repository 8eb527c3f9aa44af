"""Modules, torch data sets and arrays in memory, dressed as plugins so that the usual run can take them."""
