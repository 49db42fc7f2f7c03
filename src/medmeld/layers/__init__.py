"""Scans as named layers: finding, reading and aligning them."""
