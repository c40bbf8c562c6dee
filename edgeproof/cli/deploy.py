"""`edgeproof deploy`."""

from pathlib import Path

from edgeproof.report.console import out


def deploy(
    study: Path, /, *, cron: str | None = None, timezone: str = "UTC", remeasure: bool = False
) -> None:
    """Put a snapshot of a study in the Prefect UI, with a schedule. Deploying again replaces both.

    Args:
        study: The study file.
        cron: When to run it, such as "0 2 * * *". Without it, the study runs when started from the UI.
        timezone: The schedule's time zone, such as Europe/Warsaw.
        remeasure: Time the engines again on every run.
    """
    from edgeproof.flows import deployments, server
    from edgeproof.flows.study import run_study
    from edgeproof.scheduler.freeze import check_dataset, freeze, git_commit
    from edgeproof.scheduler.machine import Machine
    from edgeproof.study.load import load_study

    parsed = load_study(study)
    dataset = check_dataset(parsed, str(study))
    schedule = deployments.schedule(cron, timezone) if cron is not None else None
    url = server.required_url()
    with Machine() as machine:
        freeze(parsed, str(study), machine, dataset)  # report a mistake now, and not at the first run
    # The study is copied into the deployment, so editing its file changes nothing by itself.
    snapshot, commit = parsed.model_dump(mode="json", exclude_unset=True), git_commit(study.absolute().parent)
    parameters = {"study": snapshot, "remeasure": remeasure, "git_commit": commit}
    page = deployments.deploy_on_schedule(url, run_study, parsed.name, parameters, schedule)
    when = f'on the schedule "{cron}" ({timezone})' if cron else "with no schedule"
    out.print(f"Deployed {parsed.name} {when}: {page}")
