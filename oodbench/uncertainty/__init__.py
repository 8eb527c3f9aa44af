"""How sure a figure is: bootstrap replicates, the intervals made from them, and paired tests."""
