import importlib.metadata
import importlib.util
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
LINES = (ROOT / "requirements.lock").read_text().splitlines()[1:]
LOCKED = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in LINES)}
TORCH = f"torch=={LOCKED['torch']}"
_SPEC = importlib.util.spec_from_file_location("install", ROOT / "scripts" / "install.py")
_SPEC.loader.exec_module(INSTALL := importlib.util.module_from_spec(_SPEC))


def test_the_lock_meets_every_requirement_of_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            if wanted.name != "hdattention":
                assert LOCKED[canonicalize_name(wanted.name)] in wanted.specifier, wanted


def test_the_locked_packages_admit_the_python_of_debian_12():
    for package in importlib.metadata.distributions():
        if LOCKED.get(canonicalize_name(package.name)) == package.version:
            assert "3.11.2" in SpecifierSet(package.metadata.get("Requires-Python", "")), (
                package.name
            )


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (((3, 11, 2), "Linux", "x86_64", "2.36"), None),
        (((3, 14, 0), "Darwin", "arm64", "14.0"), None),
        (((3, 10, 9), "Linux", "x86_64", "2.36"), "Python 3.10.9"),
        (((3, 15, 0), "Linux", "x86_64", "2.36"), "Python 3.15.0"),
        (((3, 12, 0), "Linux", "x86_64", "2.17"), "(2.17)"),
        (((3, 12, 0), "Linux", "x86_64", ""), "no glibc"),
        (((3, 12, 0), "Darwin", "x86_64", "15.1"), "Darwin on x86_64"),
    ],
)
def test_other_pythons_and_systems_are_refused(machine, cause):
    reason = INSTALL.refusal(*machine)
    assert cause in reason if cause else reason is None


def run(monkeypatch, system, fails=lambda arguments: False, installed="pip==23.0.1"):
    """What the installer asks of pip."""
    asked = []
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("subprocess.check_output", lambda _: installed.encode())
    monkeypatch.setattr(INSTALL, "refusal", lambda *_: None)
    monkeypatch.setattr(INSTALL, "succeeds", lambda *_, **__: True)
    monkeypatch.setattr(INSTALL, "pip_install", lambda *a: asked.append(a) or not fails(a))
    INSTALL.main()
    return [arguments[1:] for arguments in asked if "torch" in arguments[1]]


def test_torch_comes_without_cuda_or_not_at_all(monkeypatch):
    cpu = f"{TORCH}+cpu"
    assert run(monkeypatch, "Linux") == [(cpu,)]
    assert run(monkeypatch, "Darwin") == [(TORCH,)]
    assert run(monkeypatch, "Linux", installed=f"{TORCH}+cu130") == []
    second = run(monkeypatch, "Linux", lambda arguments: arguments[-1] == cpu)
    assert second == [(cpu,), (cpu, "--index-url", INSTALL.CPU_INDEX)]
    with pytest.raises(SystemExit, match="no index gave a CPU build"):
        run(monkeypatch, "Linux", lambda arguments: cpu in arguments)
