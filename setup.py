"""Build the compiled core. Everything else is declared in pyproject.toml."""

import os
import sys
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# No fused multiply-add and no fast maths: every kernel must give the same bits.
# GCC vectorises no square root while it has to set errno.
if sys.platform == "win32":
    FLAGS = ["/O2", "/std:c++17", "/fp:precise"]
else:
    FLAGS = ["-O3", "-g0", "-std=c++17", "-ffp-contract=off", "-fno-math-errno"]
    FLAGS += ["-fno-trapping-math"]  # lets comparisons be vectorised, and changes no result
MODULES = sorted(Path("crf/_core").glob("*.pyx"))


def extension(name: str, *extra_sources: str) -> Extension:
    return Extension(
        f"crf._core.{name}",
        [f"crf/_core/{name}.pyx", *extra_sources],
        depends=sorted(glob("crf/_core/kernel/*.h")),
        include_dirs=["crf/_core/kernel"],
        extra_compile_args=FLAGS,
        language="c++",
    )


setup(
    ext_modules=cythonize(
        [
            extension("scorer", *sorted(glob("crf/_core/kernel/*.cpp"))),
            *(extension(path.stem) for path in MODULES if path.stem != "scorer"),
        ],
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
