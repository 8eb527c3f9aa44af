"""The content-addressed cache, and the hashes that make its keys."""
