"""An editable install puts only this folder's parent on the path, and this leads to the package.

With the whole checkout on the path, its data/ and tests/ would hide a user's own modules.
"""

import importlib.util
import sys
from pathlib import Path

_real = Path(__file__).resolve().parents[2] / "kitlib" / "__init__.py"
_spec = importlib.util.spec_from_file_location(__name__, _real)
sys.modules[__name__] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
