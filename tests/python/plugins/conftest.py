"""These tests need the real libraries, which `scripts/test-torch plugins` installs."""

import os
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))


@pytest.fixture(autouse=True)
def _programs_find_their_helpers_and_pocl(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([os.environ["PYTHONPATH"], str(HERE)]))
    monkeypatch.setenv("OCL_ICD_VENDORS", os.environ.get("OCL_ICD_VENDORS", "pocl.icd"))
