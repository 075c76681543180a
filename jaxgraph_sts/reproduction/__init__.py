"""The runs, tables and verdicts of `experiments/reproduce.py`."""
