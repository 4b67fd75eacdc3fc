"""Make .venv hold what requirements.lock lists. The Makefile runs this, in the checkout's root.

Old Pythons must get as far as the refusal, so the syntax here is that of 3.6.
"""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

PYTHON = os.path.join(".venv", "bin", "python")
LOCK = "requirements.lock"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# Every package of the lock has a wheel for these. The numbers are the least glibc or macOS.
OLDEST, NEWEST, EXCLUDED = (3, 11), (3, 14), (3, 14, 1)
SYSTEMS = {("Linux", "x86_64"): (2, 28), ("Linux", "aarch64"): (2, 28), ("Darwin", "arm64"): (14,)}
_OTHERWISE = "Elsewhere, try pip install '.[book]' in an environment of your own."


def refusal(version, system, machine, release):
    """Why the lock cannot be installed here, or None. `release` is that of glibc or macOS."""
    if not OLDEST <= version[:2] <= NEWEST or version == EXCLUDED:
        return (
            f"this is Python {'.'.join(map(str, version))}, and the locked packages need 3.11 to "
            "3.14, other than 3.14.1. Remove any .venv and name another: make PYTHON=python3.11"
        )
    least = SYSTEMS.get((system, machine))
    if least is None or tuple(map(int, re.findall(r"\d+", release))) < least:
        return (
            "the locked packages need Linux with glibc 2.28 or later on x86-64 or ARM64, or macOS "
            f"14 or later on Apple silicon, not {system} on {machine} ({release or 'no glibc'}). "
            + _OTHERWISE
        )
    return None


def torch_sources(pin, system):
    """pip's arguments for torch, to be tried in turn. On Linux, plain torch brings CUDA."""
    if system == "Darwin":
        return [[pin]]
    return [[pin + "+cpu"], [pin + "+cpu", "--index-url", CPU_INDEX]]


def succeeds(*command, silent=False):
    output = subprocess.DEVNULL if silent else None
    return subprocess.call(command, stdout=output, stderr=output) == 0


def pip_install(*arguments):
    return succeeds(PYTHON, "-m", "pip", "install", "--disable-pip-version-check", *arguments)


def step(number, text):
    print(f"\n[{number}/4] {text}", flush=True)


def main():
    system = platform.system()
    release = platform.mac_ver()[0] if system == "Darwin" else platform.libc_ver()[1]
    reason = refusal(tuple(sys.version_info[:3]), system, platform.machine(), release)
    if reason:
        sys.exit("error: " + reason)

    step(1, "Preparing .venv, which will take about 2.3 GB")
    ready = os.path.exists(PYTHON) and succeeds(PYTHON, "-m", "pip", "--version", silent=True)
    if not (ready or succeeds(sys.executable, "-m", "venv", ".venv")):
        sys.exit("error: Python could not create .venv. On Debian or Ubuntu, install python3-venv.")

    step(2, "Installing torch, without CUDA")
    pin = re.search(r"(?m)^torch==\S+", Path(LOCK).read_text())[0]
    frozen = subprocess.check_output([PYTHON, "-m", "pip", "list", "--format=freeze"]).decode()
    if pin not in [line.partition("+")[0] for line in frozen.split()]:  # any build may stay
        for source in torch_sources(pin, system):
            print("Trying pip install " + " ".join(source), flush=True)
            if pip_install("--no-deps", *source):
                break
        else:
            sys.exit(
                f"error: no index gave a CPU build of {pin}. To take the usual build, with 2.7 GB "
                f"of CUDA on Linux, run {PYTHON} -m pip install {pin} and then make again."
            )

    step(3, "Installing the other packages, which takes a few minutes")
    if not pip_install("--only-binary", ":all:", "--requirement", LOCK):
        sys.exit("error: pip could not install the locked packages; see above.")

    step(4, "Installing hdattention")
    if not pip_install("--quiet", "--no-deps", "--no-build-isolation", "--editable", "."):
        sys.exit("error: pip could not install hdattention; see above.")


if __name__ == "__main__":
    main()
