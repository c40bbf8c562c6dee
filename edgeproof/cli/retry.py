"""`edgeproof retry`."""

from edgeproof.cli.output import JsonFlag


def retry(stage_id: int, /, *, json: JsonFlag = False) -> int:
    """Run one failed stage again, then what waited for it.

    Args:
        stage_id: As `edgeproof status` lists it.
    """
    from edgeproof.cli.outcome import conclude
    from edgeproof.flows import api

    return conclude(api.retry(stage_id).run_id, json)
