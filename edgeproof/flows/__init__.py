"""All that touches Prefect: the flows, their deployments and form, the server, the workers and alerts."""
