"""The shim changes nothing that a job computes."""

from harness import PYTHON, execute, memcreep, report, script

TRAINING = """
    import hashlib, torch
    from torch import nn

    torch.manual_seed(7)
    data = torch.utils.data.TensorDataset(torch.randn(256, 1, 16, 16), torch.randint(4, (256,)))
    loader = torch.utils.data.DataLoader(data, batch_size=32, shuffle=True, num_workers=1)
    layers = [nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(1568, 4))
    optimiser = torch.optim.Adam(model.parameters())
    for epoch in range(3):
        for images, labels in loader:
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimiser.step()
        weights = b"".join(tensor.numpy().tobytes() for tensor in model.state_dict().values())
        print("epoch", epoch, hashlib.sha256(weights).hexdigest(), flush=True)
"""


def test_seeded_training_gives_the_same_bits():
    job = [PYTHON, script(TRAINING)]
    one_thread = {"OMP_NUM_THREADS": 1}
    bare = execute(*job, env=one_thread).stdout
    assert len({line.split()[2] for line in bare.splitlines()}) == 3
    assert memcreep("run", "-o", "recording", "--sample-bytes", 4096, "--", *job, env=one_thread).stdout == bare
    assert report("recording")["job"]["allocated_bytes"] > 10 << 20
