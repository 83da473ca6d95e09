#include "core/heap/scan.h"

#include <elf.h>

#include <set>

#include "core/heap/blocks.h"
#include "core/ledger/text.h"

namespace memcreep::heap {
namespace {

constexpr size_t kMostWaiting = 2'000'000, kMostAdopted = 200'000;
constexpr size_t kMostRivals = 3;
// So many words in a row with no pointer among them are data.
constexpr uint64_t kLongestGap = 2048;

struct Start {
  Span span;
  NodeIndex owner;
  bool is_static = false;
  uint16_t hops = 0;
};

// Each module's writable segments. What lies past the end of its file is anonymous memory, so maps does not tell.
void AddStatics(Memory& memory, Walk& walk, std::vector<Start>& starts) {
  for (const Region& region : memory.regions()) {
    if (region.module.empty() || region.offset != 0 || ledger::BaseName(region.module).starts_with("libmemcreep.so"))
      continue;
    const auto header = memory.Get<Elf64_Ehdr>(region.begin);
    const uint64_t bias = header.e_type == ET_EXEC ? 0 : region.begin;
    const NodeIndex root = walk.AddRoot({.kind = Root::kNative, .file = region.module, .is_guess = true});
    for (uint64_t i = 0; i < std::min<uint64_t>(header.e_phnum, 32); ++i) {
      const auto segment = memory.Get<Elf64_Phdr>(region.begin + header.e_phoff + i * sizeof(Elf64_Phdr));
      const uint64_t begin = (bias + segment.p_vaddr) / kWord * kWord;
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
        starts.push_back({{begin, begin + static_cast<uint32_t>(segment.p_memsz)}, root, true});
    }
  }
}

// A thread's state has its pthread_t. On x86-64 that points to itself, and then to the list of its modules' storage.
void AddThreadLocals(Memory& memory, const Interpreter& interpreter, NodeIndex root, std::vector<Start>& starts) {
  constexpr uint64_t kStateWords = 40, kMostModules = 1000, kStaticBytes = 2048;
  for (const uint64_t thread : interpreter.Threads()) {
    memory.ForEachWord(thread, kStateWords, kWord, [&](uint64_t self, uint64_t) {
      if (memory.Word(self) != self || memory.Word(self + 2 * kWord) != self) return;
      const uint64_t list = memory.Word(self + kWord);
      starts.push_back({{list, list + 2 * kWord * (1 + std::min(memory.Word(list - 2 * kWord), kMostModules))}, root});
      starts.push_back({{self - kStaticBytes, self + kStaticBytes}, root});
    });
  }
}

class Scanner {
 public:
  using Owners = absl::flat_hash_map<const Target*, NodeIndex>;

  Scanner(Objects& objects, Walk& walk, Targets& targets)
      : objects_(objects), memory_(objects.memory()), walk_(walk), targets_(targets) {}

  // Stale pointers join nearly all of a large library's heap. So only the user's own objects may take the credit for
  // what they reach, and a library's count as its native code.
  void AddWrapper(NodeIndex wrapper, NodeIndex native, std::vector<Start>& starts) {
    NodeIndex top = wrapper;
    while (walk_[top].parent != top) top = walk_[top].parent;
    const Root& root = *walk_.RootAt(top);
    const NodeIndex owner = root.is_own || root.kind == Root::kGarbage || root.kind == Root::kFrame ? wrapper : native;
    // HDF5 keeps its objects in a table, and h5py has only their numbers. An entry there starts with its number.
    const bool has_handle = walk_.TypeOf(wrapper)->name.starts_with("h5py.");
    walk_.ForEachEdge(wrapper, [&](const Edge& edge) {
      if (edge.link != Link::kField) return;
      if (has_handle && edge.target >> 56 != 0) handles_.try_emplace(edge.target, wrapper);
      if (!memory_.MayBeBlock(edge.target) || objects_.types().Of(edge.target) != nullptr) return;
      const uint64_t bytes = BlockBytes(memory_, edge.target);
      starts.push_back({{edge.target, edge.target + (bytes != 0 ? bytes : 8 * kWord)}, owner, false, 1});
    });
  }

  // Breadth first from all starts at once, so that the nearest owns each of the open targets.
  Owners Scan(const std::vector<Start>& starts) {
    Owners owners;
    nearest_ = UINT16_MAX;
    AddressSet seen;
    std::deque<Start> waiting;
    for (const Start& start : starts) {
      if (seen.Add(start.span.begin)) waiting.push_back(start);
    }
    const auto open = static_cast<size_t>(std::ranges::count(targets_.live(), Reach::kNone, &Target::reach));
    for (; !waiting.empty() && (owners.size() < open || !handles_.empty()) && !memory_.is_spent();
         waiting.pop_front()) {
      const Start from = waiting.front();
      ForEachPointer(from, [&](uint64_t word) {
        if (const Target* target = targets_.At(word); target != nullptr && target->reach == Reach::kNone) {
          owners.try_emplace(target, from.owner);
          nearest_ = std::min(nearest_, from.hops);
        }
        if (word % kWord != 0 || walk_.HasVisited(word) || !seen.Add(word)) return;
        if (objects_.types().Of(word) != nullptr) {
          if (is_adopting_ && adopted_.size() < kMostAdopted) adopted_.emplace_back(word, from.owner);
        } else if (const uint64_t bytes = BlockBytes(memory_, word); bytes != 0 && waiting.size() < kMostWaiting) {
          waiting.push_back({{word, word + bytes}, from.owner, false, static_cast<uint16_t>(from.hops + 1)});
          if (const auto handle = handles_.extract(memory_.Word(word)))
            entries_.push_back({{word, word + bytes}, handle.mapped()});
        }
      });
    }
    is_adopting_ = false;
    handles_.clear();
    return owners;
  }

  uint16_t nearest() const { return nearest_; }  // The fewest hops to a target, in the last scan.
  const std::vector<Start>& entries() const { return entries_; }

  // The Python objects that only native code refers to.
  void WalkAdopted() {
    for (const auto& [object, owner] : adopted_) walk_.Follow(owner, {object, Link::kField}, true);
    walk_.Run();
  }

 private:
  void ForEachPointer(const Start& from, absl::FunctionRef<void(uint64_t)> visit) {
    uint64_t gap = 0;
    for (uint64_t field = from.span.begin; field < from.span.end && !memory_.is_spent(); field += kWord) {
      // A page of static data that was never touched has no pointer to the heap.
      if (from.is_static && field % kLineBytes == 0) field = memory_.NextResident(field, from.span.end);
      const uint64_t word = memory_.Word(field);
      const bool is_pointer = Memory::MayBePointer(word);
      gap = is_pointer || from.is_static ? 0 : gap + 1;
      if (gap == kLongestGap) return;
      if (is_pointer && memory_.ModuleAt(word) == nullptr) visit(word);
    }
  }

  Objects& objects_;
  Memory& memory_;
  Walk& walk_;
  Targets& targets_;
  absl::flat_hash_map<uint64_t, NodeIndex> handles_;
  std::vector<Start> entries_;
  std::vector<std::pair<uint64_t, NodeIndex>> adopted_;
  uint16_t nearest_ = 0;
  bool is_adopting_ = true;
};

// One stale pointer into a chain steals all that lies behind it. So those that won much are each tried alone, and one
// that reaches markedly more than another takes over from it. Of two that reach as much, the nearer does.
void SettleRivals(Scanner& scanner, const std::vector<Start>& starts, Scanner::Owners& owners) {
  std::map<NodeIndex, uint64_t> won;
  uint64_t all = 0;
  for (const auto& [target, owner] : owners) {
    won[owner] += target->weight;
    all += target->weight;
  }
  std::vector<NodeIndex> rivals;
  for (const auto& [owner, bytes] : won) {
    if (bytes >= all / 25) rivals.push_back(owner);
  }
  if (rivals.size() < 2) return;
  std::ranges::stable_sort(rivals, std::greater(), [&](NodeIndex owner) { return won[owner]; });
  rivals.resize(std::min(rivals.size(), kMostRivals));

  std::map<NodeIndex, Scanner::Owners> alone;
  std::map<NodeIndex, std::pair<uint64_t, int>> merit;
  for (const NodeIndex rival : rivals) {
    std::vector<Start> own;
    std::ranges::copy_if(starts, std::back_inserter(own), [&](const Start& start) { return start.owner == rival; });
    uint64_t reached = 0;
    for (const auto& [target, owner] : alone[rival] = scanner.Scan(own)) reached += target->weight;
    merit[rival] = {(reached + all / 16) / (all / 8 + 1), -scanner.nearest()};
  }
  std::ranges::stable_sort(rivals, std::greater(), [&](NodeIndex owner) { return merit[owner]; });
  for (auto& [target, owner] : owners) {
    const auto first = std::ranges::find_if(rivals, [&, key = target](NodeIndex r) { return alone[r].contains(key); });
    if (alone.contains(owner) && first != rivals.end()) owner = *first;
  }
}

// Those of which over half of the suspect bytes pass the test.
std::set<uint64_t> SitesMostly(Targets& targets, absl::FunctionRef<bool(const Target&)> test) {
  std::map<uint64_t, int64_t> leads;
  for (const Target& target : targets.live()) {
    if (target.is_suspect && !target.is_fleeting)
      leads[target.site] += (test(target) ? 1 : -1) * static_cast<int64_t>(target.weight);
  }
  std::set<uint64_t> sites;
  for (const auto& [site, lead] : leads) {
    if (lead > 0) sites.insert(site);
  }
  return sites;
}

}  // namespace

void ScanNativeBlocks(Objects& objects, const Interpreter& interpreter, Walk& walk, Targets& targets) {
  Scanner scanner(objects, walk, targets);
  std::vector<Start> starts;
  const NodeIndex native = walk.AddRoot({.kind = Root::kNative, .is_guess = true});
  AddThreadLocals(objects.memory(), interpreter, native, starts);
  AddStatics(objects.memory(), walk, starts);
  for (const NodeIndex wrapper : walk.wrappers()) scanner.AddWrapper(wrapper, native, starts);
  Scanner::Owners owners = scanner.Scan(starts);
  if (!scanner.entries().empty()) {
    starts.insert(starts.begin(), scanner.entries().begin(), scanner.entries().end());
    owners = scanner.Scan(starts);
  }
  SettleRivals(scanner, starts, owners);
  // Half a scan would favour whoever came first.
  if (objects.memory().is_spent()) return;
  for (const auto& [target, owner] : owners) targets.Claim(target->address, owner, Reach::kScan);
  scanner.WalkAdopted();
}

void FindLost(Memory& memory, Targets& targets) {
  std::set<const Target*> pointed_at;
  if (SitesMostly(targets, [](const Target& target) { return target.reach == Reach::kNone; }).empty()) return;
  for (const Region& region : memory.regions()) {
    for (uint64_t line = region.begin; region.is_writable && !memory.is_spent(); line += kLineBytes) {
      if (line == region.begin || memory.Word(line - kWord) == 0) line = memory.NextResident(line, region.end);
      if (line >= region.end) break;
      memory.ForEachWord(line, kLineBytes / kWord, kWord, [&](uint64_t word, uint64_t i) {
        const Target* target = Memory::MayBePointer(word) ? targets.At(word) : nullptr;
        if (target != nullptr && line + i * kWord - target->address >= target->size) pointed_at.insert(target);
      });
    }
  }
  if (memory.is_spent() || memory.HasLeftOut()) return;
  const std::set<uint64_t> lost = SitesMostly(targets, [&](const Target& t) { return !pointed_at.contains(&t); });
  for (Target& target : targets.live())
    target.is_lost = target.is_suspect && lost.contains(target.site) && target.reach >= Reach::kGraph;
}

}  // namespace memcreep::heap
