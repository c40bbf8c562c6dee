"""The `weights` command."""

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.report.console import out

_IN_JSON = {"name", "source", "pretrained_on", "published_top1", "published_top5", "licence", "preprocessing"}


def weights(name: str, /, *, json: JsonFlag = False) -> int:
    """Show what a name of weights stands for, its published scores and its preprocessing. Fetches no weights.

    Args:
        name: For example torchvision:resnet50/DEFAULT, timm:resnet50.a1_in1k or hf:microsoft/resnet-50.
    """
    from edgeproof.models.weights import resolve
    from edgeproof.study.model import Model

    found = resolve(Model(name="model", weights=name))
    if json:
        print_json(found.model_dump(include=_IN_JSON))
        return 0
    published = f"{found.library} ships no scores"
    if found.published_top1:
        top5 = f", top-5 {100 * found.published_top5:.3f}" if found.published_top5 else ""
        published = f"top-1 {100 * found.published_top1:.3f}{top5} on ImageNet-1K"
    facts = {
        "source": found.source,
        "revision": found.revision,
        "sha256": found.sha256,
        "pretrained on": found.pretrained_on,
        "published": published if found.origin == "library" else None,
        "preprocessing": found.preprocessing.describe(),
        "outputs": found.n_outputs,
        "licence": found.licence,
    }
    lines = [f"  {label:15}{value}" for label, value in facts.items() if value]
    out.print("\n".join([found.name, *lines]))
    return 0
