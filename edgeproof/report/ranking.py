"""The ranking of the models, in a sentence or two and in tables."""

from edgeproof.report import words
from edgeproof.report.tables import Table
from edgeproof.verdict.schema import Ranking, Record


def summary(ranking: Ranking) -> str:
    standings, reversals, n_configs = ranking.standings, ranking.reversals, len(ranking.configs)
    top = standings[0]
    where = " under every config" * (n_configs > 1)
    if top.worst_rank == 1:
        where += " for which it has a result" * (len(top.by_config) < n_configs)
        lead = f"{top.model} is clearly the most accurate model{where}."
    else:
        hopefuls = [standing.model for standing in standings if standing.best_rank == 1]
        lead = f"No model is clearly first{where}: {words.listed(hopefuls)} could each be."
    if n_configs == 1:
        return lead
    if not reversals:
        return f"{lead} The order is the same under every config."
    first = reversals[0]
    if not first.beyond_noise:
        return f"{lead} The order changes between configs, but by no more than noise would explain."
    cause = (
        f"The setting {first.settings[0]} moves the ranking"
        if len(first.settings) == 1
        else f"One or more of {words.listed(first.settings)} moves the ranking"
    )
    return (
        f"{lead} {cause}: {first.models[0]}'s lead over {first.models[1]} is {words.signed(first.leads[0])} "
        f"points under {first.configs[0]} and {words.signed(first.leads[1])} under {first.configs[1]}."
    )


def ranks(ranking: Ranking) -> Table:
    rows = [
        [
            standing.model,
            *(
                f"{place.rank} ({words.percent(place.top1.value)})" if place else ""
                for place in map(standing.by_config.get, ranking.configs)
            ),
            f"{standing.median_rank:g}",
            span(standing.best_rank, standing.worst_rank),
            span(words.signed(standing.least_lead), words.signed(standing.most_lead)),
        ]
        for standing in ranking.standings
    ]
    title = f"Ranks by mean top-1 ({ranking.precision.upper()} on {ranking.target})"
    return Table(title, ["model", *ranking.configs, "median rank", "could be", "lead, points"], rows)


def wins(ranking: Ranking) -> Table:
    models = [standing.model for standing in ranking.standings]
    rows = [
        [
            standing.model,
            *(record(standing.against[other]) if other != standing.model else "" for other in models),
        ]
        for standing in ranking.standings
    ]
    return Table("Configs won / lost / with no clear difference", ["model", *models], rows)


def record(against: Record) -> str:
    return f"{against.wins} / {against.losses} / {against.unclear}"


def span(low: object, high: object) -> str:
    return str(low) if low == high else f"{low} to {high}"
