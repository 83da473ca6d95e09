#include "core/collect/library_desk.h"

namespace memcreep {

void LibraryDesk::Serve(ProcessTree& tree) {
  using ledger::LibraryQuestion;
  for (const Member& member : tree.members()) {
    if (member.ended || member.ledger() == nullptr) continue;
    const ledger::View& view = member.ledger()->view();
    LibraryQuestion& question = view.header().library;
    if (question.state.load(std::memory_order_acquire) != LibraryQuestion::kAsked) continue;

    const std::string path = tree.RootOf(member).value_or("") + std::string(view.Text(question.path));
    const auto [answer, is_new] = answers_.try_emplace(kernel_.Stat(path).value_or(FileFacts{}).id);
    if (is_new) answer->second = FindBundledAllocator(ElfFile(kernel_.Open(path)), path);
    const BundledAllocator found = answer->second.value_or(BundledAllocator{});
    question.has_allocator = answer->second ? 1 : 0;
    question.package = {};
    found.package.copy(question.package.data(), question.package.size() - 1);
    question.slot_count = static_cast<uint32_t>(found.slots.size());
    std::ranges::copy(found.slots, question.slots.begin());
    StoreAndWake(question.state, LibraryQuestion::kAnswered);
  }
}

}  // namespace memcreep
