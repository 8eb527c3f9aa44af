"""Building and training models, and running them over samples."""
