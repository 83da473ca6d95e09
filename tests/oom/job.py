"""A leak for the guest, which has hardly any of the standard library."""

import time

size = 1 << 20
outputs = []
for epoch in range(60):
    print("epoch", epoch)
    outputs.append(b"x" * size)
    time.sleep(0.3)
