"""What users bring: readers of datasets and field photographs, the audit, and the search for copies."""
