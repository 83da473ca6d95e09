"""An ordinary user with an empty home, who cannot see the checkout or its build trees."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from harness import PYTHON, ROOT, execute, script
from installed import assert_names_the_line

NOBODY = 65534
HIDE = 'mount -t tmpfs none "$1" && shift && exec "$@"'
TRAINING = """
    import memcreep
    import torch

    torch.set_num_threads(1)
    data = torch.utils.data.TensorDataset(torch.randn(2048, 64), torch.randint(10, (2048,)))
    loader = torch.utils.data.DataLoader(data, batch_size=256, num_workers=2)
    body, head = torch.nn.Linear(64, 1024), torch.nn.Linear(1024, 10)
    optimizer = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.01)
    history = []
    for epoch in memcreep.epochs(range(10)):
        for x, y in loader:
            hidden = body(x)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(head(hidden), y).backward()
            optimizer.step()
            history.append(hidden.detach().clone())  # grows
"""


class Newcomer:
    def __enter__(self):
        self.home = Path(tempfile.mkdtemp(prefix="memcreep-newcomer-"))
        return self

    def __exit__(self, *error):
        shutil.rmtree(self.home)

    def run(self, *command, env=None, **options):
        if os.getuid() == 0:
            execute("chown", "-hR", f"{NOBODY}:{NOBODY}", self.home)
            outer, inner = [], ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        else:
            outer, inner = ["--map-root-user"], ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
        env = {"HOME": self.home, "TMPDIR": self.home, "PATH": f"{self.home}/venv/bin:/usr/bin:/bin"} | (env or {})
        hidden = ["unshare", *outer, "--mount", "sh", "-c", HIDE, "sh", ROOT, *inner]
        return execute(*hidden, *command, env=env, cwd=self.home, **options)

    def make_venv(self):
        """It sees the distribution's PyTorch."""
        self.run(PYTHON, "-m", "venv", "--system-site-packages", "venv")

    def assert_finds_a_leak_in_training(self, env=None):
        job = script(TRAINING, self.home / "train.py")
        assert "GROWING" in self.run("memcreep", "run", "-o", "recording", "--", "python3", job, env=env).stderr
        result = json.loads(self.run("memcreep", "report", "recording", "--format", "json", env=env).stdout)
        assert_names_the_line(result, job)
