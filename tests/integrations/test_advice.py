"""The advice for what people really hit, each on the real library. tests/e2e/test_holders.py has the rest."""

import sys

import pytest
from holder_jobs import leaking, paths, record_until_named

# The imports, the set-up, the step, the end of the holder's path where Python has one, and part of the advice.
LEAKS = {
    "metric": (
        "import torch, torchmetrics",
        "auroc = torchmetrics.classification.BinaryAUROC()",
        "auroc.update(torch.rand(N), torch.ones(N, dtype=torch.uint8))  # grows",
        "auroc.preds",
        "Call its reset()",
    ),
    "open files": (
        "import h5py, numpy",
        """
        with h5py.File("frames.h5", "w") as made:
            made.create_dataset("x", data=numpy.ones((8, N // 16)), chunks=(1, N // 16), compression="gzip")
        opened = {}
        """,
        """
        os.system(f"cp frames.h5 {step}.h5")
        opened[step] = h5py.File(f"{step}.h5")["x"]
        opened[step][:].sum()  # grows
        """,
        "opened",
        "keeps files or datasets open",
    ),
    "jax": (
        "import jax, numpy",
        "forward = jax.jit(lambda x: jax.numpy.tanh(x @ x.T).sum())",
        "forward(numpy.ones((step + 1, 4)))  # grows",
        "",
        "compiled again and again",
    ),
    "tensorflow": (
        "sys.path.insert(0, sys.prefix + '/apart/site-packages')\nimport tensorflow as tf",
        "forward = tf.function(lambda x: functools.reduce(tf.add, [x * n for n in range(40)]), autograph=False)",
        "forward(tf.ones(step + 1))  # grows",
        "",
        "compiled again and again",
    ),
    "torch.compile": (
        "import torch",
        """
        torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 10_000
        model = torch.nn.Sequential(*[torch.nn.Linear(4, 4) for _ in range(12)])
        forward = torch.compile(model, backend="eager", dynamic=False)
        """,
        "forward(torch.ones(step + 1, 4))  # grows",
        "",
        "compiled again and again",
    ),
    "onednn": (
        "import torch",
        "convolve = torch.nn.Conv2d(16, 16, 3).requires_grad_(False)",
        "for width in range(2):\n    convolve(torch.ones(2, 16, 24 + step, 24 + width))  # grows",
        "",
        "oneDNN caches a kernel",
    ),
}


@pytest.mark.parametrize("name", LEAKS)
def test_the_advice_is_the_cure(name):
    imports, setup, step, holder, cure = LEAKS[name]
    job = leaking(step, setup=setup, imports=imports)
    _, (finding,) = record_until_named(job, python=sys.executable, env={"OMP_NUM_THREADS": 1})
    assert cure in finding["advice"]
    assert not holder or paths(finding)[0] == f"job.py main(): {holder}"
