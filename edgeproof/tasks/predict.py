"""predict: a shipped file's outputs for field photographs, which may have any label, or none."""

from dataclasses import replace

from edgeproof.tasks import unknown

STAGE = replace(unknown.STAGE, version=2, params=lambda protocol, place: {}, kept_for_history=False)
