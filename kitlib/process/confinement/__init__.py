"""Run other people's code under the system's own confinement.

    with Sandbox() as sandbox:
        (sandbox.folder / "script.py").write_text(text)
        with sandbox.command([sys.executable, "script.py"], Limits(seconds=60)) as child:
            child.wait_for()

The code writes only to the sandbox, and reads only that and the installed software. It has no
network and no GPU, and it gets none of the environment variables that might hold a secret.
"""

from kitlib.process.confinement.sandbox import Sandbox, require_confinement
