"""Running networks: compiling, buckets, precision, devices and hosts."""
