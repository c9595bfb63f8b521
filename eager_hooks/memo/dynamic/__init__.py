"""Remembered calls whose sizes change: one template for all of them."""
