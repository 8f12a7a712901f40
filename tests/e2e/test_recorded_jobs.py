"""Estimates are those that release 0.1.0 gave."""

import json

import pytest

from tests.harness import ROOT, batch


def test_recorded_jobs_get_the_same_answers():
    lines = (ROOT / "tests/e2e/data/recorded_jobs.jsonl").read_text().splitlines()
    requests, answers = zip(*map(json.loads, lines), strict=True)
    replies = batch([("EstimateJob", request) for request in requests])
    for reply, answer in zip(replies, answers, strict=True):
        assert {key: reply["response"][key] for key in answer} == pytest.approx(answer)
