"""The database: its tables, views and migrations, the state of runs and stages, and the artifact store."""
