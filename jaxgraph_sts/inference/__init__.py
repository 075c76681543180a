"""`Matcher`, the engines behind it, and the saved bundle."""
