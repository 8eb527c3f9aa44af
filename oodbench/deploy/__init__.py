"""A fitted detector with its threshold: saved to one file, and applied to new samples."""
