"""Renders boards and powder-bed layers whose defects are known."""
