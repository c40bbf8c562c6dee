"""Stored rows as typed evidence."""
