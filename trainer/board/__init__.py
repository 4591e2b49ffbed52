"""Training and evaluation of board models."""
