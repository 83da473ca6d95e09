"""The .deb that CPack makes. It is unpacked rather than installed, so the machine is left as it was."""

from pathlib import Path

from harness import BUILD, execute
from newcomer import Newcomer


def test_the_deb_names_its_dependencies_and_finds_a_leak_in_training():
    execute("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    (deb,) = Path.cwd().glob("memcreep_*_amd64.deb")
    depends = execute("dpkg-deb", "--field", deb, "Depends").stdout
    assert all(name in depends for name in ("libc6", "libdw1", "libmimalloc", "libunwind8"))
    assert "Inst memcreep" in execute("apt-get", "--simulate", "install", deb).stdout
    with Newcomer() as user:
        execute("dpkg-deb", "--extract", deb, user.home / "root")
        usr = user.home / "root/usr"
        assert (usr / "share/zsh/vendor-completions/_memcreep").is_file()
        env = {"PATH": f"{usr}/bin:/usr/bin:/bin", "PYTHONPATH": usr / "lib/python3/dist-packages"}
        user.assert_finds_a_leak_in_training(env)
