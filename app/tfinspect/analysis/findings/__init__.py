"""The rules that judge a profile or a pace. Each is one function, which returns a Finding or None."""
