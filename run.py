"""Sets up .venv with the pinned requirements, if need be, and then does one job.

python3 run.py demo [--config.KEY=VALUE ...]
python3 run.py test [PYTEST OPTIONS]
python3 run.py setup
"""

import hashlib
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")
JOBS = {
    "demo": ["-m", "lengthxfer.main", "--config=configs/demo.py"],
    "test": ["-m", "pytest", "--numprocesses=2", "--dist=worksteal"],
    "setup": ["-c", "import lengthxfer"],
}


def set_up() -> None:
    inputs = (ROOT / "requirements.txt").read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    wanted = hashlib.sha256(inputs + bytes(ROOT)).hexdigest()
    stamp = VENV / "installed"
    if stamp.exists() and stamp.read_text() == wanted and Path(PYTHON).exists():
        return
    print("Installing into .venv; this takes a minute or two, once.", file=sys.stderr)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--no-compile"]
    for command in (
        [sys.executable, "-m", "venv", str(VENV)],
        [*pip, "--requirement", "requirements.txt"],
        [*pip, "--no-deps", "--editable", "."],
    ):
        if subprocess.call(command, cwd=ROOT):
            sys.exit("error: set-up failed at: " + " ".join(command))
    # On every core, where pip would use one. Some packages ship files that don't compile.
    subprocess.call([PYTHON, "-m", "compileall", "-qq", "-j0", "-x", "/tests/", str(VENV / "lib")])
    stamp.write_text(wanted)


def main() -> int:
    if not (3, 11) <= sys.version_info < (3, 15):
        sys.exit("error: lengthxfer needs Python 3.11 to 3.14")
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    set_up()
    try:
        return subprocess.call([PYTHON, *JOBS[sys.argv[1]], *sys.argv[2:]], cwd=ROOT)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
