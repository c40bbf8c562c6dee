"""Decoding an image, and the lists and packs in which images travel between stages."""
