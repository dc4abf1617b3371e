"""This machine's Python, cut down to what one program imports, as the files of an image."""

import importlib.util
import marshal
import re
import sys
from pathlib import Path

from forestay.install.running import run

INTERPRETER = "/python/bin/python"
ENVIRONMENT = {"PYTHONHOME": "/python", "PYTHONPATH": "/python/modules", "LD_LIBRARY_PATH": "/python/lib"}

# Python imports these only once it needs them.
_LATE_IMPORTS = ("runpy", "traceback", "encodings.ascii", "encodings.idna", "encodings.latin_1")
_LIST_MODULES = """
import sys
sys.path.insert(0, sys.argv[1])
for name in sys.argv[2:]:
    __import__(name)
for name, module in list(sys.modules.items()):
    if getattr(module, "__file__", None) and module.__name__ == name:
        print(name, module.__file__)
"""


def python_files(folder: Path, modules: list[str]) -> dict[str, bytes]:
    """`modules` are found in `folder`, and may import only each other and the standard library."""
    interpreter = Path(sys.executable).resolve()
    files = {INTERPRETER: interpreter.read_bytes()}
    binaries = [interpreter]
    found = run([interpreter, "-I", "-S", "-B", "-c", _LIST_MODULES, folder, *modules, *_LATE_IMPORTS])
    for line in found.splitlines():
        name, _, place = line.partition(" ")
        file, target = Path(place), f"/python/modules/{name.replace('.', '/')}"
        if file.suffix == ".so":
            binaries.append(file)
            files[f"{target}.so"] = file.read_bytes()
        else:
            files[target + ("/__init__.pyc" if file.stem == "__init__" else ".pyc")] = _compiled(name, file)
    for soname, library in re.findall(r"^\s+(?:(\S+) => )?(/.*) \(0x", run(["ldd", *binaries]), re.MULTILINE):
        # The loader is named by its path, and must be there.
        path = f"/python/lib/{soname}" if soname and not soname.startswith("/") else soname or library
        files[path] = Path(library).read_bytes()
    return {path.lstrip("/"): data for path, data in files.items()}


def _compiled(name: str, file: Path) -> bytes:
    code = compile(file.read_bytes(), name, "exec", dont_inherit=True)
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code)
