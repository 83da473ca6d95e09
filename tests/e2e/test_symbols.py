"""Names and lines of native code: inlined, stripped, rebuilt, deleted, and on another machine."""

import re
import shutil
from pathlib import Path

import pytest
from harness import PROGRAMS, PYTHON, ROOT, execute, memcreep, record, report, script

LIBRARY = """
#include <cstdlib>
#include <cstring>
namespace codec {
[[gnu::always_inline]] inline char* Buffer(size_t size) {
  return static_cast<char*>(malloc(size));
}
[[gnu::noinline]] static char* Decode(size_t size) {
  char* pixels = Buffer(size);
  asm volatile("" : "+r"(pixels));
  return static_cast<char*>(memset(pixels, 1, size)) + 1;
}
}
extern "C" char* decode(size_t size) { return codec::Decode(size) - 1; }
"""

TRAINER = """
#include <memcreep.h>
char* decode(unsigned long size);
int main(void) {
  for (int epoch = 1; epoch <= 7; ++epoch) {
    memcreep_mark_epoch(epoch);
    decode(4 << 20);
  }
}
"""


def build_library(*flags, source=LIBRARY):
    Path("codec.cc").write_text(source)
    execute("g++", "-O2", "-shared", "-fPIC", *flags, "codec.cc", "-o", "libcodec.so")


def record_trainer():
    Path("trainer.c").write_text(TRAINER)
    include = ROOT / "preload/include"
    execute(
        "gcc", "-Wall", "-Werror", "-I", include, "trainer.c", "-L.", "-lcodec", "-Wl,-rpath,$ORIGIN", "-o", "trainer"
    )
    return record("./trainer")


def innermost(result):
    return [(frame["function"], frame["line"], frame["inlined"]) for frame in result["findings"][0]["stack"][:2]]


def forget_symbols():
    (journal,) = Path("recording").glob("*-symbols-*.journal")
    journal.unlink()


def test_inlined_frames_have_names_and_lines():
    build_library("-g")
    result = record_trainer()
    (buffer, decode) = innermost(result)
    assert buffer == ("codec::Buffer(unsigned long)", 6, True)
    assert decode[0].startswith("codec::Decode(unsigned long)")
    assert decode[1:] == (9, False)
    assert result["findings"][0]["site"]["source"] == "return static_cast<char*>(malloc(size));"


def test_a_stripped_function_is_module_and_offset():
    build_library("-s")
    (hidden, exported) = innermost(record_trainer())
    assert re.fullmatch(r"libcodec\.so\+0x[0-9a-f]+", hidden[0])
    assert exported == ("decode", None, False)


def test_the_reader_resolves_what_is_left_but_never_from_a_rebuilt_module():
    build_library("-g")
    stored = innermost(record_trainer())
    forget_symbols()
    assert innermost(report("recording")) == stored
    build_library("-g", source=LIBRARY.replace("Decode", "Impostor"))
    assert all(name.startswith("libcodec.so+0x") for name, _, _ in innermost(report("recording")))


def test_a_module_with_no_build_id_is_not_trusted_once_it_has_changed():
    build_library("-g", "-Wl,--build-id=none")
    assert innermost(record_trainer())[0][1] == 6
    forget_symbols()
    build_library("-g", "-Wl,--build-id=none", source=LIBRARY.replace("Decode", "Impostor"))
    assert "Impostor" not in memcreep("report", "recording", "--format", "json").stdout


def test_a_copied_recording_gives_its_full_report_with_the_sources_gone():
    Path("project").mkdir()
    build_library("-g")
    shutil.move("libcodec.so", "project")
    job = script(
        """
        import ctypes
        codec = ctypes.CDLL("./libcodec.so")
        for epoch in range(7):
            print("epoch", epoch, flush=True)
            codec.decode(ctypes.c_size_t(4 << 20))
        """,
        "project/train.py",
    )
    before = record(PYTHON, job, output=Path("recording").resolve(), cwd="project")
    shutil.copytree("recording", "elsewhere")
    shutil.rmtree("recording")
    shutil.rmtree("project")
    Path("codec.cc").unlink()
    assert report("elsewhere") == before
    assert before["findings"][0]["site"]["source"] == "codec.decode(ctypes.c_size_t(4 << 20))"
    assert innermost(before)[0] == ("codec::Buffer(unsigned long)", 6, True)


@pytest.mark.parametrize("through", [[], ["signal"]])
def test_stacks_pass_through_signals_alloca_and_realigned_frames(through):
    (finding,) = record(PROGRAMS / "odd_frames", *through)["findings"]
    names = [re.sub(r".*::(\w+)\(.*", r"\1", f["function"]) for f in finding["stack"] if f["own"]]
    assert names == ["Handler", "Realigned", "Variable", "Right", "main"]
