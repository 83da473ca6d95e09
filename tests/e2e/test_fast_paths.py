"""Every allocation of a job runs these few instructions, so a change in their number must be a decision."""

import re

import pytest
from harness import SHIM, execute

COUNTS = {
    "malloc": 4,
    "free": 8,
    "calloc": 6,
    "realloc": 11,
    "posix_memalign": 4,
    "aligned_alloc": 4,
    "memcreep::shim::(anonymous namespace)::Malloc(void*, unsigned long)": 6,
    "memcreep::shim::(anonymous namespace)::Free(void*, void*)": 8,
}


@pytest.mark.parametrize(("function", "count"), COUNTS.items())
def test_a_fast_path_is_a_few_instructions_and_a_jump(function, count):
    listing = execute("objdump", "--demangle", "--no-show-raw-insn", f"--disassemble={function}", SHIM).stdout
    instructions = re.findall(r"^ +[0-9a-f]+:\t(.*)$", listing, re.MULTILINE)
    # The likely way through takes no branch, and ends in the jump to the next definition.
    end = next(number for number, text in enumerate(instructions, 1) if text.startswith(("jmp", "call", "ret")))
    assert re.match(r"jmp +\*", instructions[end - 1])
    assert end == count, "\n".join(instructions[:end])
