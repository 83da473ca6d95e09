#include "preload/hooks/python_round_hooks.h"

#include "preload/engine/hearing.h"
#include "preload/python/lightning_loop.h"
#include "preload/python/python_methods.h"
#include "preload/python/python_text.h"

namespace memcreep::shim {
namespace {

using Object = uintptr_t;

Object (*write_text)(Object file, Object text);
Object (*write_raw)(Object file, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
Object (*is_callable)(Object module, Object object);

// Bytes that wait in Python's buffers for stdout and stderr. A forked child inherits both them and this.
constinit std::array<std::atomic<size_t>, 2> unflushed{};
constinit thread_local bool is_flushing = false;

void HearCharacters(int fd, const Characters& text) {
  HearWrite(fd, [&](auto put) {
    if (text.is_ascii) return put(text.ascii());
    // A whole bar at once: its unit comes after its number.
    std::array<char, 1024> piece;
    for (size_t at = 0; at < text.count;) {
      size_t size = 0;
      // Beyond ASCII, a log has mostly bars and the borders of tables.
      for (; size < piece.size() && at < text.count; ++at)
        piece[size++] = text[at] < 0x80 ? static_cast<char>(text[at]) : '|';
      put({piece.data(), size});
    }
  });
}

Object WriteText(Object file, Object string) {
  const Characters text = CharactersOfObject(string);
  const std::optional<int> fd = text.count != 0 ? DescriptorOfTextFile(file) : std::nullopt;
  if (!fd) return write_text(file, string);
  if (*fd == 1 || *fd == 2) {
    size_t bytes = text.ascii().size();
    for (size_t i = 0; !text.is_ascii && i < text.count; ++i) bytes += Utf8Bytes(text[i]);
    unflushed[*fd - 1].fetch_add(bytes, std::memory_order_relaxed);
  }
  const Object result = write_text(file, string);
  if (result != 0 && text.count <= kLargestLogWrite) HearCharacters(*fd, text);
  return result;
}

// Tells a flush from os.write, or from a native library's own output.
Object WriteRaw(Object file, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) {
  is_flushing = true;
  const Object result = write_raw(file, a, b, c, d);
  is_flushing = false;
  return result;
}

Object IsCallable(Object module, Object object) {
  if (const std::optional<LoopCount> count = ReadLightningLoop(object)) {
    const Sighting sighting = count->is_epoch
                                  ? Sighting{count->number, count->last}
                                  : Sighting{count->number, count->last, 1, ledger::Form::kKnownWord, "step"};
    Listen([&](Listener& listener, auto mark) { listener.See(sighting, mark); });
  }
  return is_callable(module, object);
}

}  // namespace

void WrapPythonOutput() {
  const std::array<MethodWrap, 3> wraps = {{
      {"write", "($self, text, /)", true, reinterpret_cast<uintptr_t>(WriteText), &write_text},
      {"write", "($self, b, /)\n--\n\nWrite buffer b to file", false, reinterpret_cast<uintptr_t>(WriteRaw),
       &write_raw},
      {"callable", "($module, obj, /)", true, reinterpret_cast<uintptr_t>(IsCallable), &is_callable},
  }};
  WrapPythonMethods(std::span(wraps).first(PrepareLightningLoop() ? 3 : 2));
}

size_t TakeHeardBytes(int fd, size_t written) {
  // Without the wrapper, every write may be a flush.
  if (!is_flushing && write_raw != nullptr) return 0;
  std::atomic<size_t>& waiting = unflushed[fd - 1];
  size_t before = waiting.load(std::memory_order_relaxed);
  while (!waiting.compare_exchange_weak(before, before - std::min(before, written), std::memory_order_relaxed)) {
  }
  return std::min(before, written);
}

}  // namespace memcreep::shim
