"""The named benchmarks: their files, downloads and splits."""
