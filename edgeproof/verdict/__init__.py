"""From the evidence of a run to a decision with its uncertainty. No SQL and no sentences."""
