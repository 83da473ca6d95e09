"""What only AArch64 has: signed return addresses, tagged pointers, and a PyTorch with an allocator of its own."""

import pytest
from harness import MIB, PROGRAMS, PYTHON, assert_blames, execute, record, script, training
from holder_jobs import leaking, paths, record_until_named

NEW_TORCH = {"PYTHONPATH": "/opt/torch"}


@pytest.mark.parametrize("key", ["pac-ret", "pac-ret+leaf+b-key+bti"])
def test_a_stack_of_signed_return_addresses_is_whole(key):
    source = script(
        """
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        void* kept;
        unsigned long inner(void) {
          kept = memset(malloc(8 << 20), 1, 8 << 20);  // grows
          return ((unsigned long*)__builtin_frame_address(0))[1];
        }
        unsigned long outer(void) { return inner(); }
        int main(void) {
          for (int epoch = 1; epoch < 10; ++epoch, usleep(200000)) printf("Epoch %d\\n", epoch), outer();
          printf("signature %lu\\n", outer() >> 48);
        }
        """,
        "signed.c",
    )
    execute("gcc", "-g", f"-mbranch-protection={key}", source, "-o", "signed")
    # One signature in 128 is 0.
    assert any(int(execute("./signed").stdout.split()[-1]) for _ in range(5))
    result = record("./signed")
    assert_blames(result, source)
    assert [frame["function"] for frame in result["findings"][0]["stack"][:3]] == ["inner", "outer", "main"]


def test_a_stack_goes_on_through_a_signal_handler():
    stack = record(PROGRAMS / "odd_frames", "signal")["findings"][0]["stack"]
    functions = " ".join(frame["function"] or "" for frame in stack)
    assert all(name in functions for name in ("Handler", "Realigned", "Variable", "Right", "main"))


@pytest.fixture
def tagging_python():
    """Python on an allocator that tags as glibc.mem.tagging does. With that itself, no program runs on QEMU 7.2."""
    source = """
        #include <stdint.h>
        #include <sys/prctl.h>
        void *__libc_malloc(uintptr_t), *__libc_calloc(uintptr_t, uintptr_t), *__libc_realloc(void*, uintptr_t);
        void __libc_free(void*);
        static void* tagged(void* block) {
          static uintptr_t count;
          if (count == 0) prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0);
          return block ? (void*)((uintptr_t)block | (1 + count++ % 15) << 56) : 0;
        }
        static void* plain(void* block) { return (void*)((uintptr_t)block << 8 >> 8); }
        void* malloc(uintptr_t size) { return tagged(__libc_malloc(size)); }
        void* calloc(uintptr_t count, uintptr_t size) { return tagged(__libc_calloc(count, size)); }
        void* realloc(void* block, uintptr_t size) { return tagged(__libc_realloc(plain(block), size)); }
        void free(void* block) { __libc_free(plain(block)); }
    """
    execute("gcc", "-O2", "-shared", "-fPIC", script(source, "tagging.c"), "-o", "tagging.so")
    python = script(f'#!/bin/sh\nLD_PRELOAD="$LD_PRELOAD $PWD/tagging.so" exec {PYTHON} "$@"\n', "python")
    python.chmod(0o755)
    assert int(execute(python, "-c", "print(id(bytes(9000)) >> 56)").stdout) > 0
    return python


def test_tagged_blocks_are_blamed_and_their_holder_is_named(tagging_python):
    job = leaking('kept.append([b"x" * (50_000 + step) for _ in range(20)])  # grows', setup="kept = []")
    _, (finding,) = record_until_named(job, python=tagging_python)
    assert (finding["cause"], paths(finding)) == ("heap-leak", ["job.py main(): kept"])


def test_tagged_blocks_that_are_freed_are_no_leak(tagging_python):
    job = training('kept = [b"x" * (50_000 + epoch) for _ in range(400)]')
    assert record(tagging_python, job)["verdict"] == "healthy"


TORCH = """
    import torch
    assert torch.__version__.startswith("2.10")
    torch.set_num_threads(1)
"""


def test_tensors_from_pytorchs_own_mimalloc_are_blamed_on_their_line():
    job = training("torch.ones(4 * MIB)\nkept += [torch.ones(MIB // 4) for _ in range(12)]  # grows", TORCH)
    result = record(PYTHON, job, env=NEW_TORCH)
    assert_blames(result, job)
    assert result["findings"][0]["bytes_per_epoch"] == pytest.approx(12 * MIB, rel=0.15)


def test_tensors_that_go_back_to_that_mimalloc_are_no_leak():
    job = training("kept = [torch.ones(MIB // 4) for _ in range(12)]", TORCH)
    assert record(PYTHON, job, env=NEW_TORCH)["verdict"] == "healthy"
