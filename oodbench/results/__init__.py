"""From per-sample scores to stored results, rankings and reports."""
