#include "preload/engine/hearing.h"

namespace memcreep::shim {

void MarkHeard(Session& session, const Listener::Heard& heard) {
  std::array<char, 32> unit{};
  const auto end = std::ranges::transform(ledger::Head(heard.sighting.unit, unit.size()), unit.begin(), ledger::Lower);
  session.marks.MarkRound(heard, session.stacks.InternString({unit.begin(), end.out}));
}

}  // namespace memcreep::shim
