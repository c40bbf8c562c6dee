"""Verdicts, audits and explanations in words: for the terminal, the Prefect UI and HTML pages."""
