"""An operator's own runs and devices, through the command and the server."""

import json
import subprocess

import pytest

from tests.harness import ROOT, SERVER, Server, batch, cli

MODELS = ROOT / "examples/models"
RUNS = (ROOT / "examples/runs.csv").read_text()
DATA = ROOT / "tests/e2e/data"
ESTIMATE = json.loads((ROOT / "examples/requests/EstimateJob.json").read_text())
PLAN = json.loads((ROOT / "examples/requests/PlanJob.json").read_text())


def calibrate(folder, text):
    (folder / "runs.csv").write_bytes(text.encode())
    saved = folder / "mine.json"
    result = cli("calibrate", folder / "runs.csv", "--configs", MODELS, "--save", saved)
    return result, saved.read_text() if saved.exists() else None


def test_the_command_and_the_server_answer_with_it(tmp_path):
    result, _ = calibrate(tmp_path, RUNS)
    flags = ["--calibration", tmp_path / "mine.json"]
    built_in = batch([("EstimateJob", ESTIMATE)])[0]["response"]
    mine = batch([("EstimateJob", ESTIMATE)], *flags)[0]["response"]
    assert f"calibration: {mine['calibration']}\n" in result.stdout
    assert mine["calibration"] != built_in["calibration"]
    assert mine["step_seconds"] > built_in["step_seconds"]
    assert mine["allocated_bytes"] == built_in["allocated_bytes"]
    with Server(*flags) as server:
        assert server.call("EstimateJob", ESTIMATE)["response"] == mine
        assert cli("--server", server.address, *flags, "batch").returncode == 2


def test_a_page_token_holds_only_under_its_calibration(tmp_path):
    calibrate(tmp_path, RUNS)
    first = PLAN | {"page_size": 1}
    token = batch([("PlanJob", first)])[0]["response"]["next_page_token"]
    second = [("PlanJob", first | {"page_token": token})]
    assert "response" in batch(second)[0]
    error = batch(second, "--calibration", tmp_path / "mine.json")[0]["error"]
    assert "calibration" in error["message"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + RUNS.replace("\n", "\r\n"),
        RUNS.replace(",", " , ").replace("true", "TRUE").replace("megatron", "Megatron") + "\n,,\n",
        RUNS.replace(",8192,", ",8192.0,"),
        RUNS.replace("node_count", "Node Count").replace("h100", '"NVIDIA H100 80GB HBM3"'),
    ],
)
def test_a_table_as_people_save_it_gives_the_same(tmp_path, saved):
    assert calibrate(tmp_path, saved)[1] == calibrate(tmp_path, RUNS)[1]


def test_bad_rows_are_named_and_change_nothing(tmp_path):
    row = RUNS.splitlines()[1]
    bad = {
        "another unit": row.replace("7.4", "7400"),
        "not a number": row.replace("7.4", "fast"),
        "there is no 'llama-9'": row.replace("llama-3.1-8b", "llama-9"),
        "13 cells": row.replace("7.4", "7,4"),
        "framework: ": row.replace("megatron", "jax"),
    }
    result, saved = calibrate(tmp_path, RUNS + "\n".join(bad.values()))
    for line, words in enumerate(bad, len(RUNS.splitlines()) + 1):
        assert any(
            f"runs.csv:{line}: " in said and words in said for said in result.stdout.splitlines()
        )
    assert saved == calibrate(tmp_path, RUNS)[1]


@pytest.mark.parametrize(
    "text, words",
    [
        ("", "no column config"),
        (RUNS.replace(",", ";"), "commas"),
        (RUNS + '"x', "quote"),
        (RUNS.splitlines()[0], "no run"),
    ],
)
def test_a_table_without_runs_writes_nothing(tmp_path, text, words):
    result, saved = calibrate(tmp_path, text)
    assert (result.returncode, saved) == (2, None) and words in result.stderr


def test_files_of_format_1_open():
    flags = [
        "--calibration",
        DATA / "calibration-v1.json",
        "--accelerator-file",
        DATA / "accelerator-v1.json",
    ]
    request = ESTIMATE | {"cluster": ESTIMATE["cluster"] | {"accelerator": "NVIDIA-H20"}}
    estimate = batch([("EstimateJob", request)], *flags)[0]["response"]
    assert estimate["usable_bytes"] == (97871 - 2048) << 20
    assert (
        estimate["step_seconds"]
        > 3 * batch([("EstimateJob", ESTIMATE)])[0]["response"]["step_seconds"]
    )
    with Server(*flags) as server:
        assert server.call("EstimateJob", request)["response"] == estimate


def test_a_bad_file_stops_the_server_and_is_named(tmp_path):
    (tmp_path / "mine.json").write_text('{"format_version": 2}')
    for flag in ("--calibration", "--accelerator-file"):
        result = subprocess.run(
            [SERVER, flag, tmp_path / "mine.json"], capture_output=True, text=True, timeout=30
        )
        assert (
            result.returncode == 2
            and "mine.json" in result.stderr
            and "format_version" in result.stderr
        )
