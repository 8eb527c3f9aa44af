"""Planning a run, and carrying it out in one process or many."""
