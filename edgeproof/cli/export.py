"""edgeproof export"""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from edgeproof.cli.output import JsonFlag, print_json, print_table
from edgeproof.report.console import err, out
from edgeproof.study.application import TITLES, ApplicationName
from edgeproof.study.runtimes import RuntimeName


def export(
    run: str | None = None,
    /,
    *,
    to: Path,
    precision: Literal["fp32", "fp16", "int8"] | None = None,
    runtime: Annotated[RuntimeName | None, Parameter(name="--for")] = None,
    candidate: str | None = None,
    weights: bool = False,
    application: ApplicationName | None = None,
    images: Annotated[bool, Parameter(negative="--no-images", show_default=False)] = False,
    maps: bool = False,
    json: JsonFlag = False,
) -> None:
    """Write the model to ship, with all that is needed to use it, to a folder.

    Args:
        run: A study's name for its file in production, or else its latest run. Or a run's id.
        to: The folder to write.
        precision: This precision in place of the recommended one. If the run lacks it, it is judged first.
        runtime: Write this runtime's graph as model.onnx, whatever target the run used.
        candidate: This candidate, even if it does not qualify, as model or model/config/target/precision.
        weights: Also write the PyTorch weights, as weights.safetensors.
        application: Write the bundle for this program. If the run was not for it, the file is judged again.
        images: Put three of your test images in the self-test, in place of drawn pictures.
        maps: Also write a graph that gives a heat map beside each answer, as maps.onnx.
    """
    from edgeproof.api.export import export

    done = export(
        run,
        to,
        precision=precision,
        runtime=runtime,
        candidate=candidate,
        weights=weights,
        application=application,
        images=images,
        maps=maps,
    )
    for warning in done.warnings:
        err.print(warning)
    if json:
        print_json(done.metrics | {"files": done.files} | ({"change": done.change} if done.change else {}))
        return
    if done.change and application:
        _show(done.change, TITLES[application])
    origin = f"release {done.metrics['release']}, " if done.metrics["release"] else ""
    out.print(
        f"Wrote {done.description} ({origin}run {done.metrics['run_id']}), to {to}. "
        "Its README.md says how to use it."
    )


def _show(change: dict[str, Any], application: str) -> None:
    sides = change["before"], change["after"]
    rows = [["top-1", *(f"{side['top1']:.1%}" for side in sides)]]
    for title, figure in (("p99", "p99_ms"), ("preprocessing, p99", "preprocess_ms")):
        rows.append([title, *(f"{side[figure]:.2f} ms" if side[figure] else "" for side in sides)])
    for name in change["after"]["requirements"]:
        rows.append([name, *(side["requirements"].get(name, "").replace("_", " ") for side in sides)])
    print_table(["", f"run {change['from_run']}", f"with {application}"], rows)
    out.print(f"\n{change['answers_changed']:.1%} of the answers on the test images changed.")
