"""Training and evaluation of powder-bed models."""
