"""The two ways in which an inspection can be wrong."""

from edgeproof.metrics.metric import Metric

MISSED = Metric(
    "max_missed",
    "miss rate",
    "Of the defective parts, the largest share that may be passed. It needs the good class to be named.",
    "inspection",
    is_ceiling=True,
    scope="both",
    tally=lambda seen: (~seen.is_good & seen.is_of_subject, seen.decided("pass")),
    evidence="defective part",
)
FALSE_REJECTS = Metric(
    "max_false_rejects",
    "false-reject rate",
    "Of the good parts, the largest share that may be rejected. It needs the good class to be named.",
    "inspection",
    is_ceiling=True,
    tally=lambda seen: (seen.is_good, seen.decided("reject")),
    evidence="good part",
)
