"""How a fold of a cross-validation is named.

Fold 1 is the ordinary test split, and its model is the one that ships. For each further fold a config has a
twin, such as `base@fold2`, which is trained, validated and tested on that fold's splits.
"""

from edgeproof.study.config import Config

_MARK = "@fold"  # no name that a user writes can hold it


def further_folds(n_folds: int | None) -> range:
    return range(2, (n_folds or 0) + 1)


def in_fold(name: str, fold: int) -> str:
    """The name of a config's twin, or of a split of that fold."""
    return f"{name}{_MARK}{fold}"


def split_fold(config: str | None) -> tuple[str | None, int | None]:
    """The config's own name, and its fold if it is a twin."""
    name, _, fold = (config or "").partition(_MARK)
    return (name, int(fold)) if fold else (config, None)


def twin(config: Config, fold: int) -> Config:
    """What it goes on from, and its teacher, are twins too: they must not have seen the fold either."""
    names = {"name": config.name, "continue_from": config.continue_from}
    if "/" in (config.distill_from or ""):
        names["distill_from"] = config.distill_from
    return config.model_copy(update={key: in_fold(name, fold) for key, name in names.items() if name})
