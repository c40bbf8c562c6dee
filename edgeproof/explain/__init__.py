"""What a shipped file looks at, whether those maps are true, and what breaks it. No SQL and no sentences."""
