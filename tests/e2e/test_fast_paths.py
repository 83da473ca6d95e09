"""Every allocation of a job runs these few instructions, so a change in their number must be a decision."""

import platform
import re

import pytest
from harness import SHIM, execute

PROCESSORS = ["x86_64", "aarch64"]
COUNTS = {
    "malloc": (4, 11),
    "free": (10, 14),
    "calloc": (6, 12),
    "realloc": (13, 21),
    "posix_memalign": (4, 11),
    "aligned_alloc": (4, 11),
    "memcreep::shim::(anonymous namespace)::Malloc(void*, unsigned long)": (6, 17),
    "memcreep::shim::(anonymous namespace)::Free(void*, void*)": (10, 14),
}


@pytest.mark.parametrize("function", COUNTS)
def test_a_fast_path_is_a_few_instructions_and_a_jump(function):
    listing = execute("objdump", "--demangle", "--no-show-raw-insn", f"--disassemble={function}", SHIM).stdout
    instructions = re.findall(r"^ +[0-9a-f]+:\t(.*)$", listing, re.MULTILINE)
    # The likely way through takes no branch, and ends in the jump to the next definition.
    end = next(number for number, text in enumerate(instructions, 1) if re.match(r"jmp|call|ret|(b|bl|br|blr)\s", text))
    assert re.match(r"jmp +\*|br\s", instructions[end - 1])
    assert end == COUNTS[function][PROCESSORS.index(platform.machine())], "\n".join(instructions[:end])
