"""From what a user types to a candidate."""

from edgeproof.errors import InputError
from edgeproof.report import words
from edgeproof.verdict.evidence import Evidence, Key


def find_candidate(evidence: Evidence, name: str) -> Key:
    """`name` is model/config/target/precision. A part left out after the model is the study's first."""
    model, *rest = name.split("/")
    rest[-1:] = [part.lower() if part.lower() in ("fp32", "fp16", "int8") else part for part in rest[-1:]]
    for target in evidence.protocol.targets:
        for key in evidence.planned(target.name):
            parts = iter(key[1:])
            if key.model == model and all(part in parts for part in rest):
                if key not in evidence.trials:
                    run_id = evidence.run_id
                    raise InputError(
                        f"{key} has no result in run {run_id}. `edgeproof status {run_id}` shows why."
                    )
                return key
    known = words.listed(list(map(str, evidence.trials)), 12) or "none"
    raise InputError(f'Run {evidence.run_id} has no candidate "{name}". Those with results: {known}.')
