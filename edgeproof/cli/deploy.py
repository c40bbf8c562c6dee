"""`edgeproof deploy`."""

from pathlib import Path

from edgeproof.report.console import out


def deploy(study: Path, /, *, cron: str | None = None, timezone: str = "UTC", remeasure: bool = False) -> int:
    """Put a snapshot of a study in the Prefect UI, with a schedule. Deploying again replaces both.

    Parameters
    ----------
    study
        The study file.
    cron
        When to run it, such as "0 2 * * *". Without it, the study runs when started from the UI.
    timezone
        The schedule's time zone, such as Europe/Warsaw.
    remeasure
        Time the engines again on every run.
    """
    from edgeproof.flows import deployments, relay, server
    from edgeproof.scheduler.freeze import check_dataset, freeze, git_commit
    from edgeproof.scheduler.machine import Machine
    from edgeproof.study.load import load_study

    parsed = load_study(study)
    check_dataset(parsed, str(study))
    schedule = deployments.schedule(cron, timezone) if cron is not None else None
    url = server.required_url()
    with Machine() as machine:
        freeze(parsed, str(study), machine)  # report a mistake now, and not when the schedule first runs
    with server.session(url), relay.prefect_client() as client:
        deployment = deployments.deploy_study(
            client, parsed, schedule, remeasure, git_commit(study.absolute().parent)
        )
        is_paused = bool(cron) and deployments.is_paused(client, deployment)
    when = f'on the schedule "{cron}" ({timezone})' if cron else "with no schedule"
    out.print(f"Deployed {parsed.name} {when}: {server.deployment_page(url, deployment)}", soft_wrap=True)
    if is_paused:
        out.print("The schedule is paused, so nothing will run. Switch it on again on that page.")
    return 0
