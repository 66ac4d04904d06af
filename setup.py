"""Build the compiled core. Everything else is declared in pyproject.toml."""

import hashlib
import os
import shutil
import sys
from glob import glob
from pathlib import Path

import Cython
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# No fused multiply-add and no fast maths: every kernel must give the same bits.
# GCC vectorises no square root while it has to set errno.
if sys.platform == "win32":
    FLAGS = ["/O2", "/std:c++17", "/fp:precise"]
else:
    FLAGS = ["-O3", "-g0", "-std=c++17", "-ffp-contract=off", "-fno-math-errno"]
    FLAGS += ["-fno-trapping-math"]  # lets comparisons be vectorised, and changes no result
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
}
# Cython's code for memoryviews would be most of each module, so they all share one copy.
SHARED = "crf._core._memoryviews"
TOOLS = ["compiler_so", "compiler_so_cxx", "linker_so", "linker_so_cxx"]  # with the user's flags
HEADERS = sorted(glob("crf/_core/kernel/*.h") + glob("crf/_core/*.pxd"))


def extension(name: str, *sources: str) -> Extension:
    return Extension(
        name,
        list(sources),
        depends=HEADERS,
        include_dirs=["crf/_core/kernel"],
        extra_compile_args=FLAGS,
        language="c++",
    )


class BuildOnce(build_ext):
    """Keep each compiled module in `build/kept`, since pip builds in a new folder every time."""

    def kept(self, module: Extension) -> Path:
        """Named after all that goes into it, since pip's new Cython makes every file look stale."""
        tools = [getattr(self.compiler, name, None) for name in TOOLS]
        settings = [Cython.__version__, self.plat_name, self.debug, self.define, *tools]
        digest = hashlib.sha256(repr(settings).encode())
        for path in "setup.py", *module.depends, *module.sources:
            digest.update(Path(path).read_bytes() if Path(path).exists() else b"")
        name = Path(self.get_ext_filename(module.name)).name
        return Path("build", "kept", digest.hexdigest()[:16], name)

    def build_extensions(self) -> None:
        self.places = {module.name: self.kept(module) for module in self.extensions}
        for place in self.places.values() if self.force else ():
            place.unlink(missing_ok=True)
        missing = [module for module in self.extensions if not self.places[module.name].exists()]
        options = {"compiler_directives": DIRECTIVES, "shared_utility_qualified_name": SHARED}
        for made in cythonize(missing, build_dir="build", force=True, **options):
            next(each for each in missing if each.name == made.name).sources = made.sources
        super().build_extensions()

    def build_extension(self, module: Extension) -> None:
        kept, wanted = self.places[module.name], Path(self.get_ext_fullpath(module.name))
        if kept.exists():
            wanted.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(kept, wanted)
        else:
            self.force = True
            super().build_extension(module)
            kept.parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.copy(wanted, kept.with_suffix(".part"))).replace(kept)


OTHERS = [path for path in sorted(Path("crf/_core").glob("*.pyx")) if path.stem != "scorer"]
setup(
    ext_modules=[
        extension(
            "crf._core.scorer", "crf/_core/scorer.pyx", *sorted(glob("crf/_core/kernel/*.cpp"))
        ),
        Extension(SHARED, [], extra_compile_args=[] if sys.platform == "win32" else ["-g0"]),
        *(extension(f"crf._core.{path.stem}", path.as_posix()) for path in OTHERS),
    ],
    cmdclass={"build_ext": BuildOnce},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
