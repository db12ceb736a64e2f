import subprocess
import sys
from pathlib import Path

from pytest_npucov.project.loading import settings_for
from pytest_npucov.project.model import Model, manifest_json

SAMPLE = Path(__file__).parents[2] / "sample_models/smolvla_fp8"


def test_levels_read_side_by_side_give_the_text_that_one_process_gives():
    alone = manifest_json(Model(settings_for(SAMPLE), cached=False))
    command = [sys.executable, "-m", "pytest_npucov", "analyze", "--no-cache", "--format", "json"]
    printed = subprocess.check_output([*command, SAMPLE], text=True)
    assert printed.strip() == alone
