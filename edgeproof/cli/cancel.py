"""`edgeproof cancel`."""

from edgeproof.report.console import out


def cancel(run: str, /) -> None:
    """Stop a run, wherever it was started. What it has finished is kept for the next run.

    Args:
        run: A run's id, or a study's name for all of its runs that are going.
    """
    from edgeproof.flows import api

    for run_id in api.cancel(run):
        out.print(f"Run {run_id} is cancelled. Its stages stop within seconds.")
