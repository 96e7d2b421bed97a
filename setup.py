"""Builds the Cython kernels; the metadata is in pyproject.toml."""

import os
import platform
import sys
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

KERNELS = Path("gllvm_py/_kernels")
DATA_FILES = "gllvm_py.datasets.files"  # where a wheel keeps the top-level datasets/ folder
MSVC = sys.platform == "win32"
X86 = platform.machine().lower() in ("x86_64", "amd64")

# Neither flag reorders arithmetic or hides NaNs; they let loops with sqrt and conditions vectorise.
PORTABLE = ["/O2"] if MSVC else ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math"]
AVX2 = ["/arch:AVX2"] if MSVC else ["-mavx2", "-mfma"]
MACROS = [
    ("CYTHON_INLINE", "__forceinline" if MSVC else "inline __attribute__((always_inline))"),
    ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
]


def extension(source: Path) -> Extension:
    """A kernel named *_avx2 is a second build of its sibling, chosen at run time."""
    flags = PORTABLE + (AVX2 if X86 and source.stem.endswith("_avx2") else [])
    name = f"gllvm_py._kernels.{source.stem}"
    return Extension(name, [str(source)], [np.get_include()], MACROS, extra_compile_args=flags)


setup(
    packages=[*find_packages(include=["gllvm_py*"]), DATA_FILES],
    package_dir={DATA_FILES: "datasets"},
    package_data={"gllvm_py": ["py.typed"], DATA_FILES: ["*.txt", "*/*.txt", "*/*.csv"]},
    options={"build_ext": {"parallel": os.cpu_count()}},
    include_package_data=False,
    ext_modules=cythonize(
        [extension(source) for source in sorted(KERNELS.glob("*.pyx"))],
        build_dir="build",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
        },
    ),
)
