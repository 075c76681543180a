"""Graph layers, heads, and the table of variants."""
