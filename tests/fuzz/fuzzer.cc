// One libFuzzer program for every parser. MEMCREEP_FUZZ names the one to run.
#include <map>

#include "core/ledger/identity.h"
#include "tests/fuzz/log_line.h"
#include "tests/fuzz/recorded_input.h"
#include "tests/fuzz/typed_input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace memcreep::fuzz;
  static const auto body =
      std::map<std::string, void (*)(std::string_view)>{
          {"journal", FuzzJournal}, {"ledger", FuzzLedger},     {"log-line", FuzzLogLine},
          {"size", FuzzSize},       {"baseline", FuzzBaseline}, {"suppressions", FuzzSuppressions},
      }
          .at(std::string(memcreep::ledger::Variable("MEMCREEP_FUZZ")));
  body({reinterpret_cast<const char*>(data), size});
  return 0;
}
