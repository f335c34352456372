"""An evaluation's peak memory at ten times the rows: `python -m benchmarks.evaluation_memory`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.mock_provider import mock_provider


def peak(url, rows):
    with tempfile.TemporaryDirectory() as folder:
        row = {"context": "Some words of a document. " * 100, "options": ["yes", "no"], "answer": "yes"}
        with Path(folder, "data.jsonl").open("w") as file:
            file.writelines(json.dumps(row | {"question": f"Question {number}?"}) + "\n" for number in range(rows))
        arguments = [
            "eval",
            "data.jsonl",
            "--model",
            "openai:m",
            "--method",
            "vanilla",
            "--condition",
            "multi",
            "--out",
            "run",
        ]
        process = subprocess.Popen(
            [sys.executable, "-m", "unsway", *arguments],
            cwd=folder,
            env=os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit("The evaluation failed.")
        return usage.ru_maxrss


if __name__ == "__main__":
    with mock_provider(latency=0) as address:
        print(f"2,000 rows take {peak(address, 2000) / peak(address, 200):.2f}x the memory of 200")
