"""Losses, the training loop, checkpoints and run folders."""
