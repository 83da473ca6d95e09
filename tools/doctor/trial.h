// What the recording of a tiny trial job shows about this install, and about a Python.
#pragma once

#include "core/recording/recording.h"
#include "tools/doctor/remark.h"

namespace memcreep {

// For `python -c`. It ends without freeing or flushing, so that its block's stack is in the recording, and its line
// is only if it was heard as it was written.
inline constexpr const char* kPythonTrial =
    "import posix; log = open('/dev/null', 'w'); log.write('epoch 1\\n'); kept = b'x' * (64 << 20); posix._exit(0)";

// For `python -c`, with a file's name as its argument. Lists there the libraries that are known to bring an allocator,
// and loads none of them.
inline constexpr const char* kPythonLibraries = R"(
import sys
sys.path = [top for top in sys.path if top]
import glob, os
names = "pyarrow/libarrow.so.*", "../../libarrow.so.*", "polars/polars.*.so", "_polars_runtime*/*.so"
found = {os.path.realpath(path) for top in sys.path for name in names for path in glob.glob(glob.escape(top) + "/" + name)}
with open(sys.argv[1], "wb") as listing:
    listing.write(b"\n".join(map(os.fsencode, sorted(found))))
)";
Remarks ExamineLibraries(const std::string& listing);

// `python` names the interpreter that ran kPythonTrial, or is empty if the trial was some other program.
Remarks ExamineTrial(const Recording& trial, const std::string& python);

}  // namespace memcreep
