"""Every `Metric` in a file of this folder is a requirement that a study can set. Nothing else lists them.

These files are imported by every command, so they import numpy and scipy only inside functions.
"""
