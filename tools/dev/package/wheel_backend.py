"""Makes the wheel. It is the build back end of pyproject.toml, and needs only Python's library.

usage: wheel_backend.py TREE DIR
Makes the wheel in DIR from an installed tree, and prints its name.
"""

import base64
import fnmatch
import hashlib
import re
import stat
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).absolute().parents[3]
VERSION = re.findall(r'^VERSION = "(.*)"', (ROOT / "tools/dev/version.bzl").read_text(), re.M)[0]
DIST_INFO = f"tideline-{VERSION}.dist-info"

# The module must load beside the libstdc++ that NumPy has loaded. This is the first tag that
# promises GCC 12's.
TAG = "cp312-abi3-manylinux_2_35_x86_64"

# A wheel has no links, so it takes each library by its SONAME. NVRTC alone would double its size.
LEFT_OUT = ["*.so", f"*.so.{VERSION}", "libnvrtc*", "libtideline_mpi*"]


def metadata_files():
    """The files of the .dist-info directory but for RECORD, by name."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    fields = [
        "Metadata-Version: 2.1",
        f"Name: {project['name']}",
        f"Version: {VERSION}",
        f"Summary: {project['description']}",
        f"License: {project['license']}",
        f"Requires-Python: {project['requires-python']}",
        *(f"Requires-Dist: {dependency}" for dependency in project["dependencies"]),
    ]
    scripts = [f"{name} = {function}" for name, function in project["scripts"].items()]
    lines = {
        "METADATA": fields,
        "WHEEL": [
            "Wheel-Version: 1.0",
            "Generator: tideline",
            "Root-Is-Purelib: false",
            f"Tag: {TAG}",
        ],
        "entry_points.txt": ["[console_scripts]", *scripts],
        "LICENSE": (ROOT / "LICENSE").read_text().splitlines(),
    }
    return {name: "\n".join([*text, ""]).encode() for name, text in lines.items()}


def package_files(tree):
    """The package's files, by their paths in it. Its programs and libraries lie as in a tree."""
    files = {path.name: path for path in (tree / "lib/python/tideline").iterdir() if path.is_file()}
    for path in [
        tree / "bin/tideline",
        tree / "libexec/tideline-compiler",
        *tree.glob("lib/*.so*"),
    ]:
        if not any(fnmatch.fnmatch(path.name, pattern) for pattern in LEFT_OUT):
            files[str(path.relative_to(tree))] = path
    return files


def make_wheel(tree, directory):
    name = f"tideline-{VERSION}-{TAG}.whl"
    directory.mkdir(parents=True, exist_ok=True)
    partial, record = directory / f".{name}.partial", []
    with zipfile.ZipFile(partial, "w") as wheel:

        def add(path, data, mode=0o644):
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (stat.S_IFREG | mode) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            record.append(f"{path},sha256={digest},{len(data)}\n")

        for path, source in sorted(package_files(tree).items()):
            add(f"tideline/{path}", source.read_bytes(), stat.S_IMODE(source.stat().st_mode))
        for path, data in metadata_files().items():
            add(f"{DIST_INFO}/{path}", data)
        add(f"{DIST_INFO}/RECORD", "".join([*record, f"{DIST_INFO}/RECORD,,\n"]).encode())
    partial.replace(directory / name)
    return name


# The hooks of PEP 517.


def prepare_metadata_for_build_wheel(metadata_directory, config_settings=None):
    directory = Path(metadata_directory, DIST_INFO)
    directory.mkdir()
    for name, data in metadata_files().items():
        (directory / name).write_bytes(data)
    return DIST_INFO


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    was_built = (ROOT / "bazel-bin").exists()
    try:
        command = [ROOT / "dev", "wheel", wheel_directory]
        return Path(subprocess.check_output(command, text=True).strip()).name
    finally:
        # pip deletes its clone, which would leave Bazel's server and outputs behind.
        if not was_built:
            subprocess.run([ROOT / "dev", "bazel", "clean", "--expunge"], check=False)


def build_sdist(sdist_directory, config_settings=None):
    stem = f"tideline-{VERSION}"
    archive = Path(sdist_directory, f"{stem}.tar.gz").absolute()
    metadata = f"--add-virtual-file={stem}/PKG-INFO:{metadata_files()['METADATA'].decode()}"
    command = ["git", "archive", f"--prefix={stem}/", metadata, "-o", archive, "HEAD"]
    subprocess.run(command, cwd=ROOT, check=True)
    return archive.name


if __name__ == "__main__":
    tree, directory = map(Path, sys.argv[1:])
    print(directory / make_wheel(tree, directory))
