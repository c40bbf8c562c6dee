"""Run on a copy of the package that has `second_guess.py` among its declared metrics."""

import numpy as np
import pytest
from cyclopts import App

from edgeproof.cli import flags
from edgeproof.cli.find import find
from edgeproof.flows.form import study_schema
from edgeproof.metrics.objective import aimed_at, objective
from edgeproof.metrics.outputs import Outputs
from edgeproof.report import html
from edgeproof.report.build import build_verdict
from edgeproof.study.schema import Study
from tests.verdict.synthetic import in_sql, make_evidence, make_holdout, make_trial, right_on

assert "top2" in Study.model_json_schema()["$defs"]["Requirements"]["properties"]
assert "two likeliest classes" in str(study_schema())
given = App(default_command=find).parse_args(["data", "--top2", "0.8"])[1].arguments.values()
limits = flags.requirements(next(value for value in given if isinstance(value, flags.RequirementFlags)))
assert limits == {"top2": 0.8}

holdout = make_holdout(2000)
evidence = make_evidence(holdout, [make_trial(holdout, "net", right_on(0.8, 2000))], requirements=limits)
verdict = build_verdict(evidence)
(row,) = in_sql(verdict)("SELECT requirement, measured, status FROM requirements")
within_two = (evidence.on("orin")[0].scored[0].label_rank <= 2).mean()
assert row == ("top2", pytest.approx(within_two), "met") and verdict.qualifies
assert "accuracy within two guesses" in html.render(verdict, {})

# One model is always second best, and the other is either best or worst.
labels, needs, classes = np.arange(200) % 4, evidence.protocol.requirements.listed, list("abcd")
own, other = np.eye(4)[labels], np.eye(4)[(labels + 1) % 4]
second, erratic = 8 * own + 9 * other, own * np.where(np.arange(200) < 120, 9, -9)[:, None]
for aims, winner in ((needs, 0), ([], 1)):
    scores = [objective(Outputs(logits, labels), classes, aims).value for logits in (second, erratic)]
    assert np.argmax(scores) == winner and bool(aimed_at(aims, [])) == bool(aims)
