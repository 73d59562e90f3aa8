import ast

import pytest

from kitlib.diagnose.history.release_case import harness_files
from kitlib.programs import SENT_TO_RELEASES


@pytest.mark.parametrize("path", harness_files(), ids=lambda path: path.name)
def test_a_module_for_old_releases_is_old_python_and_imports_only_the_others(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 8))):
        if isinstance(node, ast.ImportFrom) and node.level:
            assert node.module in SENT_TO_RELEASES
        elif isinstance(node, ast.ImportFrom):
            assert not node.module.startswith("kitlib")
