// One libFuzzer program for every parser. MEMCREEP_FUZZ names the one to run.
#include <map>

#include "core/ledger/identity.h"
#include "tests/fuzz/journal_changes.h"
#include "tests/fuzz/log_line.h"
#include "tests/fuzz/recorded_input.h"
#include "tests/fuzz/sample_journal.h"
#include "tests/fuzz/torn_heap.h"
#include "tests/fuzz/typed_input.h"

namespace memcreep::fuzz {
namespace {

const std::string_view kTarget = ledger::Variable("MEMCREEP_FUZZ");

// One input in 64 is rendered, and always the same ones. With MEMCREEP_FUZZ_RENDER, all are.
Reach ReachOf(std::string_view bytes) {
  static const bool renders_all = !ledger::Variable("MEMCREEP_FUZZ_RENDER").empty();
  return renders_all || std::hash<std::string_view>()(bytes) % 64 == 0 ? Reach::kRenderers : Reach::kAnalysis;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto body =
      std::map<std::string_view, void (*)(std::string_view)>{
          {"journal", [](std::string_view bytes) { FuzzJournal(bytes, ReachOf(bytes)); }},
          {"ledger", [](std::string_view bytes) { FuzzLedger(bytes, ReachOf(bytes)); }},
          {"heap", FuzzHeap},
          {"log-line", FuzzLogLine},
          {"size", FuzzSize},
          {"baseline", FuzzBaseline},
          {"suppressions", FuzzSuppressions},
      }
          .at(kTarget);
  body({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  if (kTarget != "journal" || seed % 8 == 0) return LLVMFuzzerMutate(data, size, most);
  static std::mt19937 random(seed);
  char* const bytes = reinterpret_cast<char*>(data);
  if (size < kJournalMagic.size()) return SampleJournal().copy(bytes, most);
  return WithFieldChanged({bytes, size}, random).copy(bytes, most);
}

}  // namespace memcreep::fuzz
