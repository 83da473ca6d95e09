#include "core/books/heap_looks.h"

#include "absl/strings/str_cat.h"
#include "core/ledger/text.h"
#include "core/model/places.h"

namespace memcreep {
namespace {

const char* WhyNotLooked(journal::HeapLook::Outcome outcome) {
  switch (outcome) {
    case journal::HeapLook::REFUSED:
      return "the kernel does not let memcreep read the job's memory. `memcreep doctor` says more";
    case journal::HeapLook::NEAR_LIMIT:
      return "the job was too near its memory limit for a look at its heap. Run it once with more room";
    case journal::HeapLook::NO_INTERPRETER:
      return "the Python interpreter could not be found in the job's memory";
    case journal::HeapLook::FAILED:
      return "the helper that reads the job's heap was killed, or failed";
    default:
      return "";
  }
}

std::string PathOf(const journal::Holder& raw, const std::string& directory) {
  if (raw.kind() == journal::Holder::NATIVE) return std::string(ledger::BaseName(raw.file()));
  if (raw.kind() != journal::Holder::PYTHON) return raw.expression();
  std::string file = ShortFileName(raw.file(), directory);
  if (file.starts_with('/')) file = std::string(ledger::BaseName(file));
  return absl::StrCat(file.empty() ? "a thread" : file, raw.scope().empty() ? "" : " ", raw.scope(), ": ",
                      raw.expression().empty() ? "globals()" : raw.expression());
}

Holder HolderOf(const journal::Holder& raw, const std::string& directory) {
  const auto count = [](bool is_known, uint64_t value) {
    return is_known ? std::optional(static_cast<int64_t>(value & INT64_MAX)) : std::nullopt;
  };
  return {.kind = static_cast<HolderKind>(journal::Holder::Kind_IsValid(raw.kind()) ? raw.kind() : 0),
          .path = PathOf(raw, directory),
          .expression = raw.expression(),
          .type = raw.type(),
          .items = count(raw.has_items(), raw.items()),
          .most_items = count(raw.has_most_items(), raw.most_items()),
          .is_certain = raw.is_certain(),
          .owners = {raw.owners().begin(), raw.owners().end()},
          .item_type = raw.item_type(),
          .leaf_type = raw.leaf_type(),
          .keeps_graphs = raw.keeps_graphs(),
          .keeps_views = raw.keeps_views()};
}

}  // namespace

void AddHeapLooks(const HostRecording& host, StackCatalog& catalog, Books& books) {
  for (const journal::HeapLook& raw : host.looks) {
    if (const std::string why = WhyNotLooked(raw.outcome()); !why.empty()) books.why_not_looked = why;
    LookCost& cost = books.look_cost;
    cost.looks += raw.cpu_ns() != 0 ? 1 : 0;
    cost.cpu_seconds += static_cast<double>(raw.cpu_ns()) / 1e9;
    cost.peak_bytes = std::max(cost.peak_bytes, static_cast<int64_t>(raw.peak_kib() & UINT32_MAX) * kKiB);
    cost.most_objects = std::max(cost.most_objects, static_cast<int64_t>(raw.objects() & UINT32_MAX));
    HeapLook& look = books.heap_looks.emplace_back();
    look.is_cut = raw.outcome() == journal::HeapLook::OUT_OF_BUDGET;
    for (const journal::Holder& holder : raw.holders()) {
      for (const journal::Holder::Part& part : holder.parts())
        look.parts.push_back({look.holders.size(), catalog.Stack(part.stack()), static_cast<double>(part.bytes())});
      look.holders.push_back(HolderOf(holder, books.directory));
    }
  }
}

}  // namespace memcreep
