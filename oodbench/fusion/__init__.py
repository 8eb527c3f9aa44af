"""Quicker copies of convolutional networks, for inference on a CPU."""
