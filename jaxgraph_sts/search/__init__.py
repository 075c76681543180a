"""Finding texts among many: `Index` and `deduplicate`."""
