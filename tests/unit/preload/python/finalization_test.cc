// A made-up interpreter, which the shim finds as it would a real one.
#include <catch2/catch.hpp>

#include "preload/python/python_frames.h"
#include "preload/python/python_layout.h"

namespace {

const char* python_version = "";
int is_finalizing = 0;
bool finalizes_amid_the_sample = false;
std::array<uintptr_t, 40> thread_state, cframe, frame, code;

}  // namespace

extern "C" {
char PyCode_Type;
const char* Py_GetVersion() { return python_version; }
int Py_IsFinalizing() { return is_finalizing; }
int _Py_IsFinalizing() { return is_finalizing; }
int PyCode_Addr2Line() { return 1; }
int _PyCode_CheckLineNumber(int /*offset*/, void* /*cursor*/) { return 0; }  // NOLINT(bugprone-reserved-identifier)
void _PyEval_EvalFrameDefault() {}

// The main thread may get its turn just here, free this thread's state, and use the block for something else.
uintptr_t PyGILState_GetThisThreadState() {
  if (finalizes_amid_the_sample) {
    is_finalizing = 1;
    thread_state.fill(0xdddddddddddddddd);
  }
  return reinterpret_cast<uintptr_t>(thread_state.data());
}
}

TEST_CASE("a thread state that finalization frees amid a sample is not followed") {
  namespace shim = memcreep::shim;
  const shim::PythonLayout layout = GENERATE(from_range(shim::kPythonLayouts));
  const std::string version =
      "3." + std::to_string(layout.minor) + (layout.is_free_threaded() ? " free-threading build" : "");
  python_version = version.c_str();
  REQUIRE(shim::PreparePythonFrames() == shim::PythonSupport::kKnown);

  static const std::array<uintptr_t, 8> kEmptyString{};
  const auto address = [](const auto& object) { return reinterpret_cast<uintptr_t>(&object); };
  thread_state = cframe = frame = {};
  code.fill(1);
  code[(layout.longer_header + shim::kObjectType) / 8] = address(PyCode_Type);
  code[layout.code_first_line / 8] = UINTPTR_MAX;
  code[layout.code_file / 8] = address(kEmptyString);
  frame[layout.frame_code / 8] = address(code);
  (layout.minor == 11 || layout.minor == 12 ? cframe : thread_state)[layout.thread_frame / 8] = address(frame);
  if (layout.thread_cframe != 0) thread_state[layout.thread_cframe / 8] = address(cframe);

  std::array<shim::PythonFrame, 4> frames{};
  is_finalizing = 0;
  finalizes_amid_the_sample = false;
  CHECK(shim::ReadPythonFrames(frames) == 1);
  finalizes_amid_the_sample = true;
  CHECK(shim::ReadPythonFrames(frames) == 0);
}
