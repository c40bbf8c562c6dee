"""What a study costs, beside a plain script and as it grows.

make bench DATA=path/to/grocery50 [ONLY="full frozen ..."]

Each measurement starts from an empty home. Leave the machine alone meanwhile.
"""

import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas

import edgeproof
from benchmarks import scale
from tests.flows.team import start_up
from tests.servers import free_port

EDGEPROOF = [sys.executable, "-m", "edgeproof"]
BASELINE = [sys.executable, str(Path(__file__).with_name("baseline.py"))]
CONFIGS = {
    "full": [
        {"name": "light", "epochs": 2, "augment": "light"},
        {"name": "plain", "epochs": 2, "augment": "none"},
    ],
    "frozen": [{"name": "frozen", "epochs": 10, "augment": "none", "freeze_backbone": True}],
}


def timed(*command):
    start = time.perf_counter()
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, output


def study(data, folder, work):
    keys = {
        "name": work,
        "dataset": {"path": str(data)},
        "models": [{"name": "resnet18", "weights": "timm:resnet18.a1_in1k"}],
        "configs": [config | {"image_size": 96} for config in CONFIGS[work]],
    }
    (folder / "study.yaml").write_text(json.dumps(keys))
    return folder / "study.yaml"


def script(data, work, *flags):
    seconds, output = timed(*BASELINE, data, work, *flags)
    return seconds, mean_top1(pandas.DataFrame(json.loads(output.splitlines()[-1])))


def mean_top1(results):
    return results.groupby(["config", "precision"]).top1.mean()


def race(data, folder, work):
    theirs, their_top1 = script(data, work)
    ours, _ = timed(*EDGEPROOF, "run", study(data, folder, work))
    our_top1 = mean_top1(edgeproof.query("SELECT * FROM results"))
    print(f"script {theirs:.0f} s, edgeproof {ours:.0f} s: {theirs / ours:.2f} times as fast")
    print(pandas.DataFrame({"script": their_top1, "edgeproof": our_top1}).round(4))
    spent = edgeproof.query("SELECT kind, seconds FROM stages").groupby("kind").seconds.sum()
    spent["start-up and Prefect"] = ours - spent.sum()
    print(
        ", ".join(f"{kind} {seconds:.0f} s" for kind, seconds in spent.sort_values(ascending=False).items())
    )


def full(data, folder):
    race(data, folder, "full")


def full_bf16(data, folder):
    seconds, top1 = script(data, "full", "--bf16")
    print(f"script with 16-bit training {seconds:.0f} s\n{top1.round(4)}")


def frozen(data, folder):
    race(data, folder, "frozen")

    def median(*arguments):
        return f"{statistics.median(timed(*EDGEPROOF, *arguments)[0] for _ in range(3)):.2f} s"

    print("unchanged, with the temporary server:", median("run", folder / "study.yaml"))
    with contextlib.redirect_stdout(io.StringIO()), start_up(folder / "up.log", free_port())[0]:
        time.sleep(5)  # its workers are still starting
        served = median("run", folder / "study.yaml")
    print("unchanged, with a running server:", served)
    for arguments in (["--help"], ["status"], ["sql", "SELECT * FROM results"]):
        print(f"{arguments[0]}:", median(*arguments))


PARTS = {
    part.__name__: part
    for part in (full, full_bf16, frozen, scale.images, scale.stages, scale.recipes, scale.device_memory)
}


def main():
    data, *chosen = sys.argv[1:]
    if unknown := set(chosen) - set(PARTS):
        sys.exit(f"There is no part {min(unknown)}. ONLY takes: {' '.join(PARTS)}.")
    for name in ("EDGEPROOF_DATABASE_URL", "EDGEPROOF_ARTIFACTS", "PREFECT_API_URL"):
        os.environ.pop(name, None)
    # Neither side is charged for the download.
    timed(sys.executable, "-c", "import timm; timm.create_model('resnet18.a1_in1k', pretrained=True)")
    for name in chosen or PARTS:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            os.environ["EDGEPROOF_HOME"] = f"{folder}/home"
            PARTS[name](Path(data).absolute(), Path(folder))


if __name__ == "__main__":
    main()
