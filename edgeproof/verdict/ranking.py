"""Does the order of the models hold from one config to the next? Every seed counts here."""

import itertools
from collections.abc import Mapping, Sequence
from statistics import median

from edgeproof.stats.bounds import Share
from edgeproof.stats.classic import ALPHA
from edgeproof.stats.compare import Contrast, judge_family
from edgeproof.stats.noise import Sample
from edgeproof.verdict.evidence import Evidence, Key, Subset
from edgeproof.verdict.schema import Figure, Rank, Ranking, Record, Reversal, Standing
from edgeproof.verdict.settings import changed_settings, config_settings

Samples = Mapping[str, Mapping[str, Sample]]
"""By config, then by model."""


def rank_models(evidence: Evidence, images: Subset) -> Ranking | None:
    """On the first target and precision that has the most results. None without two models to rank."""
    protocol = evidence.protocol
    target, precision = max(
        ((target.name, precision) for target in protocol.targets for precision in target.precisions),
        key=lambda column: sum(key[2:] == column for key in evidence.trials),
    )
    samples = {}
    for config in evidence.configs:
        keys = [Key(model, config, target, precision) for model in evidence.recipes]
        found = {key.model: evidence.trials[key].scored for key in keys if key in evidence.trials}
        if len(found) > 1:
            samples[config] = {model: Sample(images.right(scored)) for model, scored in found.items()}
    if not samples:
        return None

    wins = _wins(samples, images)
    models = [model for model in evidence.recipes if any(model in row for row in samples.values())]
    standings = [_standing(model, models, samples, wins, images) for model in models]
    standings.sort(key=lambda standing: (standing.median_rank, -standing.least_lead))
    return Ranking(
        target=target,
        precision=precision,
        configs=list(samples),
        standings=standings,
        reversals=_reversals(evidence, samples, images),
    )


def _wins(samples: Samples, images: Subset) -> set[tuple[str, str, str]]:
    """Config, winner and loser. All configs form one family, or each would be another chance of a fluke."""
    matches = [(config, a, b) for config, row in samples.items() for a, b in itertools.combinations(row, 2)]
    contrasts = [
        Contrast.of(samples[config][a], samples[config][b], images.units) for config, a, b in matches
    ]
    return {
        (config, a, b) if judged.outcome == "better" else (config, b, a)
        for (config, a, b), judged in zip(matches, judge_family(contrasts), strict=True)
        if judged.outcome != "inconclusive"
    }


def _standing(
    model: str, models: Sequence[str], samples: Samples, wins: set[tuple[str, str, str]], images: Subset
) -> Standing:
    ranks = {}
    against = {other: Record() for other in models if other != model}
    for config, row in samples.items():
        if model not in row:
            continue
        others = {other: sample.mean for other, sample in row.items() if other != model}
        for other in others:
            won, lost = (config, model, other) in wins, (config, other, model) in wins
            against[other].wins += won
            against[other].losses += lost
            against[other].unclear += not (won or lost)
        ranks[config] = Rank(
            rank=1 + sum(score > row[model].mean + 1e-12 for score in others.values()),
            best=1 + sum((config, other, model) in wins for other in others),
            worst=len(row) - sum((config, model, other) in wins for other in others),
            top1=Figure.of(Share.of(row[model].scores, images.units)),
            lead=row[model].mean - max(others.values()),
        )
    return Standing(
        model=model,
        by_config=ranks,
        median_rank=median(rank.rank for rank in ranks.values()),
        best_rank=min(rank.best for rank in ranks.values()),
        worst_rank=max(rank.worst for rank in ranks.values()),
        least_lead=min(rank.lead for rank in ranks.values()),
        most_lead=max(rank.lead for rank in ranks.values()),
        against=against,
    )


def _reversals(evidence: Evidence, samples: Samples, images: Subset) -> list[Reversal]:
    """Those beyond noise first, and among them those between configs that differ least."""
    matches = [
        (configs, models)
        for configs in itertools.combinations(samples, 2)
        for models in itertools.combinations([m for m in samples[configs[0]] if m in samples[configs[1]]], 2)
    ]
    found = []
    for configs, models in matches:
        before, after = ([samples[config][model] for model in models] for config in configs)
        leads = before[0].mean - before[1].mean, after[0].mean - after[1].mean
        if leads[0] * leads[1] < -1e-18:
            settings = changed_settings(*(config_settings(evidence.protocol.config(c)) for c in configs))
            is_real = Contrast.of_leads(before, after, images.units).p_value() < ALPHA / len(matches)
            found.append(
                Reversal(models=models, configs=configs, leads=leads, settings=settings, beyond_noise=is_real)
            )
    return sorted(found, key=lambda reversal: (not reversal.beyond_noise, len(reversal.settings)))
