"""`run`, `evaluate` and `export`. Each sets up one run and calls the pipeline."""
