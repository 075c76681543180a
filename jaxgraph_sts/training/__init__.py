"""The training loop, losses, checkpoints, fine-tuning and calibration."""
