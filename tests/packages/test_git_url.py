"""`pip install git+URL`, which builds the last commit with the distribution's libraries."""

import os
import shutil

from harness import ROOT, execute
from newcomer import Newcomer


def borrow_ccache(user):
    """Where this checkout is built through ccache, a copy of the cache saves compiling it all again."""
    if os.environ.get("CMAKE_CXX_COMPILER_LAUNCHER") != "ccache":
        return {}
    shutil.copytree(execute("ccache", "-k", "cache_dir").stdout.rstrip("\n"), user.home / "ccache")
    return {"CCACHE_DIR": user.home / "ccache", "CCACHE_BASEDIR": user.home, "CCACHE_NOHASHDIR": 1}


def test_an_ordinary_user_installs_from_git_and_finds_a_leak_in_training():
    with Newcomer() as user:
        execute("git", "clone", "--bare", "--no-hardlinks", ROOT, user.home / "memcreep.git")
        user.make_venv()
        user.run("pip", "install", f"git+file://{user.home}/memcreep.git", env=borrow_ccache(user), timeout=3600)
        shutil.rmtree(user.home / "memcreep.git")
        assert not list(user.home.rglob("CMakeCache.txt"))
        user.assert_finds_a_leak_in_training()
