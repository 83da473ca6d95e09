"""One rank of a distributed job, under torchrun or mpirun. Only rank 0 logs, and only rank 2 leaks."""

import argparse
import os
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--seconds", type=float, default=0.1, help="the least that an epoch takes")
parser.add_argument("--crash-at", type=int, help="rank 1 fails once, in this epoch")
parser.add_argument("--healthy", action="store_true")
options = parser.parse_args()

if "RANK" in os.environ:
    import torch.distributed

    # A restarted group must not meet the addresses that the last one left in the agent's store.
    store, rank, size = next(torch.distributed.rendezvous("env://"))
    store = torch.distributed.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    barrier = torch.distributed.barrier
else:
    from mpi4py import MPI

    rank, barrier = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.barrier

crashed = Path("crashed")
first = options.crash_at - 1 if crashed.exists() else 1
kept = []
for epoch in range(first, options.epochs + 1):
    barrier()
    if rank == 0:
        print(f"Epoch {epoch}/{options.epochs}", flush=True)
    barrier()
    if rank == 1 and epoch == options.crash_at and not crashed.exists():
        crashed.touch()
        os._exit(1)
    time.sleep(options.seconds)
    batch = b"x" * (8 << 20)  # grows
    if rank == 2 and not options.healthy:
        kept.append(batch)
    del batch
barrier()
if "RANK" in os.environ:
    torch.distributed.destroy_process_group()
