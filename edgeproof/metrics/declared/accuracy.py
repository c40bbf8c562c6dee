"""How often a file names the right class."""

from edgeproof.metrics.metric import Metric

TOP1 = Metric(
    "top1",
    "top-1",
    "The least top-1 accuracy, as a fraction.",
    "accuracy",
    measure=lambda seen: seen.share(seen.right()),
)
TOP5 = Metric(
    "top5",
    "top-5",
    "The least top-5 accuracy. It is not judged with five classes or fewer.",
    "accuracy",
    measure=lambda seen: seen.share(seen.right(5)) if seen.has_top5 else None,
)
MACRO_TOP1 = Metric(
    "macro_top1",
    "macro top-1",
    "The least mean recall over the classes.",
    "accuracy",
    measure=lambda seen: seen.mean_recall(),
)
WORST_CLASS_RECALL = Metric(
    "worst_class_recall",
    "worst-class recall",
    "The least recall of every class.",
    "accuracy",
    measure=lambda seen: seen.worst_recall(),
)
RECALL = Metric(
    "recall",
    "recall",
    "Of the parts of this class, the least share that is given its name.",
    "accuracy",
    scope="class",
    tally=lambda seen: (seen.is_of_subject, seen.is_named_rightly),
    evidence="test part",
)
PRECISION = Metric(
    "precision",
    "precision",
    "Of the parts that are given this class's name, the least share that is of it.",
    "accuracy",
    scope="class",
    tally=lambda seen: (seen.is_named_subject, seen.is_named_rightly),
    if_none="never_named",
    evidence="test part",
)
