"""Running stages: advancing a run, claiming work, child processes and retries. It never imports Prefect."""
