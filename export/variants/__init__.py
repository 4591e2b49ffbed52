"""Rewrites the float32 graph for each runtime and precision."""
