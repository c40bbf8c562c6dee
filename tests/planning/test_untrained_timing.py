"""A search times a network before it trains it, and counts on the trained file to reuse that timing."""

import pytest

from edgeproof.db import plans
from edgeproof.db.connect import connect
from edgeproof.planning.plan import stages_for
from edgeproof.planning.policy import Goal
from edgeproof.scheduler.freeze import freeze
from edgeproof.scheduler.machine import Machine
from edgeproof.study.load import load_study
from edgeproof.tasks.stage import Place
from tests.support import QUICK_TIMING, computed, finish_run, rows, start_run, write_study


@pytest.mark.parametrize("weights", ["timm:test_resnet", "timm:test_convnext"])
def test_a_trained_file_shares_its_untrained_networks_timing_and_alone_is_in_the_view(
    tmp_path, shared_dataset, weights
):
    study = write_study(
        tmp_path,
        shared_dataset,
        models=[{"name": "net", "weights": weights, "pretrained": False}],
        configs=[{"name": "c", "epochs": 1, "image_size": 44, "drop_path": True}],
        targets=[{"name": "cpu", "precisions": ["fp32"], "timing": QUICK_TIMING, "threads": 1}],
    )
    with Machine() as machine:
        run_id, protocol = start_run(study, machine), freeze(load_study(study), "study", machine)
        untrained = Goal("benchmark", Place("net", "c", None, "cpu", "fp32"))
        with connect().write() as connection:
            plans.extend(connection, run_id, stages_for(protocol, [untrained], None))
        assert finish_run(run_id, machine) == "done"
    assert len(rows(f"SELECT * FROM stages WHERE run_id = {run_id} AND kind = 'benchmark'")) == 2
    assert sum(name.startswith("benchmark") for name in computed(run_id)) == 1
    assert rows(f"SELECT seed FROM latency WHERE run_id = {run_id}") == [{"seed": 0}]
