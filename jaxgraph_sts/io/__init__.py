"""Files: users' tables in and out, atomic writes, and versioned descriptions."""
