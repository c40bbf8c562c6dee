from edgeproof.metrics.metric import Metric

TOP2 = Metric(
    "top2",
    "accuracy within two guesses",
    "The least share of the images whose label is one of the two likeliest classes.",
    "accuracy",
    measure=lambda seen: seen.share(seen.right(2)),
)
