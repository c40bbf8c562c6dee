"""Whole studies of drawn images, through the scheduler and its child processes, as a real run goes."""

import os
from itertools import count
from pathlib import Path
from unittest import mock

from edgeproof.db.connect import connect
from edgeproof.scheduler.advance import advance
from edgeproof.scheduler.child import Listener
from edgeproof.scheduler.drive import drive
from edgeproof.scheduler.execute import execute_stage
from edgeproof.scheduler.machine import Machine
from edgeproof.system import settings
from tests.support import QUICK_TIMING, make_dataset, rows, start_run, write_study

HOOKS = Path(__file__).with_name("hooks")
# 20 batches an epoch, so that the loader's processes start.
CONFIG = {"name": "c", "epochs": 8, "image_size": 32, "batch_size": 12, "augment": "none", "flip": True}
CPU = {"name": "cpu", "precisions": ["fp32"], "timing": QUICK_TIMING}
LIMITS = {"training_minutes": 2, "stage_minutes": 2, "machine_wait_minutes": 1}
LEARNED = 0.6  # Chance is 1 in 6, and a sound training reaches about 0.9.
# The least share of the test images on which an engine must name the class that ONNX Runtime's FP32 does.
AGREEMENT = {"fp32": 0.97, "fp16": 0.93, "int8": 0.8}
IDLE_MB = 256  # cuBLAS keeps its workspaces


class NotRun(Exception):
    """This machine lacks what a part needs."""


class Log(Listener):
    def __init__(self):
        self.lines = []

    def log(self, text):
        self.lines.append(text)

    def line_with(self, words):
        found = [line for line in self.lines if words in line]
        assert found, f'the log never says "{words}"'
        return found[-1]


class Studies:
    """Each public method returns what it saw, or raises."""

    device = "cuda"
    large = "timm:resnet18", 224  # 120 such images need over 2 GB in float32

    def __init__(self, folder):
        self._folder, self._dataset = folder, make_dataset(folder / "images", train=40, val=6, test=15)
        self._seeds = count()  # No study may reuse another's training.

    def train(self, arithmetic):
        with Machine() as machine:
            if arithmetic == "bfloat16" and machine.trainer().arithmetic["True"] != "torch.bfloat16":
                raise NotRun("this GPU has none")
        hook = "float16" if arithmetic == "float16" else ""
        run_id, _ = self._run(hook, config={"mixed_precision": arithmetic != "float32"})
        (model,) = rows(f"SELECT arithmetic FROM models WHERE run_id = {run_id}")
        assert model["arithmetic"] == arithmetic, f"it trained in {model['arithmetic']}"
        return self._learned(run_id)

    def resume(self):
        run_id, log = self._run("killed")
        epochs = [row["epoch"] for row in rows(f"SELECT epoch FROM curves WHERE run_id = {run_id}")]
        assert sorted(epochs) == list(range(1, CONFIG["epochs"] + 1)), f"its epochs are {epochs}"
        return f"Killed. {log.line_with('Resuming after')} Then {self._learned(run_id)}"

    def run_out_of_memory(self):
        weights, size = self.large
        config = {"epochs": 1, "image_size": size, "batch_size": 120, "mixed_precision": False}
        _, log = self._run("little_memory", weights, config)
        held_mb = int((settings.home() / "held").read_text()) >> 20
        assert held_mb <= IDLE_MB, f"the idle process still holds {held_mb} MB"
        return f"With 1 GB: {log.line_with('ran out of memory')} Afterwards, PyTorch held {held_mb} MB."

    def on_tensorrt(self):
        timing = {"timings": 300, "min_seconds": 0.5, "max_warmup_seconds": 1}
        gpu = {"name": "gpu", "runtime": "tensorrt", "batch_sizes": [1, 4], "timing": timing}
        run_id, _ = self._run("", targets=[CPU, gpu])
        results = {
            (row["target"], row["precision"]): row
            for row in rows(f"SELECT * FROM results WHERE run_id = {run_id}")
        }
        expected, seen = _answers(results["cpu", "fp32"]), []
        for precision, least in AGREEMENT.items():
            result = results["gpu", precision]
            same = len(_answers(result) & expected) / len(expected)
            seen.append(f"{precision} agrees on {same:.0%}, p50 {result['p50_ms']:.3f} ms")
            assert same >= least and 0 < result["p50_ms"] <= result["p99_ms"], seen[-1]
        return f"On {result['device']}, against ONNX Runtime: {'; '.join(seen)}"

    def _run(self, hook, weights="timm:test_resnet", config=None, targets=(CPU,)):
        study = write_study(
            self._folder,
            self._dataset,
            models=[{"name": "net", "weights": weights, "pretrained": False}],
            configs=[CONFIG | (config or {})],
            seeds=[next(self._seeds)],
            targets=targets,
            limits=LIMITS,
        )
        path = os.pathsep.join(filter(None, [str(HOOKS), os.environ.get("PYTHONPATH")]))
        db, log = connect(), Log()
        with mock.patch.dict(os.environ, GPU_CHECK=hook, PYTHONPATH=path), Machine() as machine:
            assert machine.trainer().device == self.device, (
                f"PyTorch would train on {machine.trainer().device}"
            )
            run_id = start_run(study, machine)
            state = drive(
                db,
                run_id,
                machine,
                lambda: advance(db, run_id),
                lambda stage, share: execute_stage(db, stage.stage_id, machine, log, share),
            )
        failed = rows(f"SELECT name, error FROM stages WHERE run_id = {run_id} AND state = 'failed'")
        assert state == "done", "; ".join(f"{stage['name']}: {stage['error']}" for stage in failed)
        return run_id, log

    def _learned(self, run_id):
        (result,) = rows(f"SELECT top1 FROM results WHERE run_id = {run_id}")
        (stage,) = rows(f"SELECT device FROM stages WHERE run_id = {run_id} AND kind = 'fine_tune'")
        seen = f"top-1 {result['top1']:.0%} after training on {stage['device']}"
        assert result["top1"] >= LEARNED and stage["device"].endswith("(CPU)") == (self.device == "cpu"), seen
        return seen


def _answers(result):
    found = rows(f"SELECT path, predicted FROM predictions WHERE evaluation_id = {result['evaluation_id']}")
    return {(row["path"], row["predicted"]) for row in found}
