"""Calling a function in a new process, which has an empty folder to work in and empty caches."""

import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

ROOT = Path(__file__).parents[2]
_CACHES = ["STATICAD_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"]
# A cache that JAX would not otherwise have, and settings that can hold BLAS to slower kernels.
_UNSET = ["JAX_COMPILATION_CACHE_DIR", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]


class Failure(RuntimeError):
    """The process gave no result. `log` is all that it printed, with the traceback."""

    def __init__(self, reason, log):
        super().__init__(reason)
        self.log = log
        self.add_note(log)  # Shown if nobody catches this.


def apart(function, *arguments, timeout=None):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "call").write_bytes(pickle.dumps((function, arguments)))
        environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
        environment |= dict.fromkeys(_CACHES, folder)
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        log, command = Path(folder, "log"), [sys.executable, "-m", __name__]
        with log.open("wb") as output:
            try:
                done = subprocess.run(
                    command, cwd=folder, env=environment, stdout=output, stderr=output, timeout=timeout, check=False
                )
            except subprocess.TimeoutExpired:
                raise Failure(f"no result in {timeout:g} s", log.read_text(errors="replace")) from None
        if done.returncode == 0:
            return pickle.loads(Path(folder, "result").read_bytes())
        error = Path(folder, "error")
        reason = error.read_text() if error.exists() else f"ended with status {done.returncode}"
        raise Failure(reason, log.read_text(errors="replace"))


def _serve():
    try:
        function, arguments = pickle.loads(Path("call").read_bytes())
        Path("result").write_bytes(pickle.dumps(function(*arguments)))
    except Exception as error:
        Path("error").write_text("".join(traceback.format_exception_only(error)).strip())
        raise


if __name__ == "__main__":
    _serve()
