import os

import pytest


@pytest.fixture
def bare_machine(tmp_path):
    """The environment of a machine with no compiler, no Triton and nothing in its caches."""
    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text("import sys\nsys.modules['triton'] = None\n")
    return {
        "CXX": str(tmp_path / "no-compiler"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(hooks), os.environ.get("PYTHONPATH")])),
        "KITLIB_HOME": str(tmp_path / "home"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor"),
    }
