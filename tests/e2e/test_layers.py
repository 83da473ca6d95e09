"""An include against the order of the layers fails the build."""

import shutil
from pathlib import Path

import pytest
from harness import ROOT, execute


@pytest.mark.parametrize(
    ("layer", "include"),
    [
        ("core/model", '"core/books/story.h"'),
        ("preload/os", "<core/base/system.h>"),
        ("core/views", '"../gate/judge.h"'),
    ],
)
def test_an_include_against_the_order_fails_the_build(layer, include):
    for part in ("cmake", "core", "preload", "tools"):
        shutil.copytree(ROOT / part, Path("source", part))
    shutil.copy(ROOT / "CMakeLists.txt", "source")
    execute("cmake", "-S", "source", "-B", "build")
    check = ["cmake", "--build", "build", "--target", layer.replace("/", "_") + "_includes"]
    execute(*check)
    with min(Path("source", layer).glob("*.h")).open("a") as header:
        header.write(f"#include {include}\n")
    failed = execute(*check[:-1], layer.replace("/", "_"), status=None)
    assert failed.returncode != 0 and f"{layer} does not depend on" in " ".join((failed.stdout + failed.stderr).split())
