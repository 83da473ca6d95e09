#include "core/books/boundaries.h"

namespace memcreep {
namespace {

using journal::Mark;
using Run = std::vector<const Mark*>;

// Numbers that start again, as in cross-validation, begin another run, and the longest is taken. A restarted rank
// carries its run on from where it resumed.
Run LongestRun(const Run& marks) {
  Run best;
  Run current;
  for (const Mark* mark : marks) {
    if (!current.empty() && mark->process() != current.back()->process()) {
      while (!current.empty() && current.back()->number() >= mark->number()) current.pop_back();
    }
    if (!current.empty() && mark->number() == current.back()->number()) continue;
    if (!current.empty() && mark->number() < current.back()->number()) {
      if (current.size() >= best.size()) best = current;
      current.clear();
    }
    current.push_back(mark);
  }
  return current.size() >= best.size() ? current : best;
}

bool WasBuffered(const Run& run) {
  return run.front()->kind() == Mark::LOG && std::ranges::adjacent_find(run, [](const Mark* a, const Mark* b) {
                                               return a->ledger() == b->ledger() && a->write() == b->write();
                                             }) != run.end();
}

}  // namespace

Boundaries ChooseBoundaries(const HostRecording& host, const absl::flat_hash_map<uint64_t, uint64_t>& sizes) {
  std::map<std::tuple<Mark::Kind, uint64_t, uint64_t>, Run> sequences;
  for (const Mark& mark : host.marks) {
    if (mark.kind() == Mark::PHASE) continue;
    const auto process = host.processes.find(mark.process());
    const bool by_rank = process != host.processes.end() && process->second.has_rank() && !process->second.forked();
    const uint64_t speaker = mark.kind() == Mark::RELAYED ? 0 : by_rank ? process->second.rank() : mark.process();
    sequences[{mark.kind(), speaker, mark.sequence()}].push_back(&mark);
  }

  Boundaries result;
  Run best;
  const auto merit = [&](const Run& run) {
    const auto size = sizes.find(run[0]->process());
    // Within a factor of two, size decides nothing and the earliest line wins.
    const int size_class = static_cast<int>(std::bit_width(size != sizes.end() ? size->second : 0));
    return std::tuple(run[0]->kind() == Mark::EXPLICIT, run.size(), size_class, -run.back()->time_ns());
  };
  for (const auto& [key, marks] : sequences) {
    Run run = LongestRun(marks);
    if (WasBuffered(run)) {
      result.log_was_buffered = true;
    } else if (best.empty() || merit(run) > merit(best)) {
      best = std::move(run);
    }
  }
  // A lone number beside a buffered log is some setting, not an epoch.
  if (best.empty() || (result.log_was_buffered && best.size() < 2 && best[0]->kind() != Mark::EXPLICIT)) return result;

  result.source = best[0]->kind() == Mark::EXPLICIT ? EpochSource::kMarks : EpochSource::kLog;
  result.is_relayed = best[0]->kind() == Mark::RELAYED;
  int life = 0;
  for (const Mark* mark : best) {
    if (!result.list.empty() && result.list.back().process != mark->process()) ++life;
    result.list.push_back({mark->number(), mark->time_ns(), mark->process(), life, 0,
                           static_cast<double>(mark->number()) - static_cast<double>(best[0]->number())});
    if (mark->planned() != 0 && mark->planned() >= mark->number()) result.planned = mark->planned();
  }
  return result;
}

}  // namespace memcreep
