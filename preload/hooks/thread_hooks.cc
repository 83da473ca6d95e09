// Thread creation. A thread's slot names the stack that started it, and stays taken until the thread has ended and
// has been joined or detached: until then glibc keeps its stack.
#include "preload/engine/tracker.h"
#include "preload/os/next.h"

namespace memcreep::shim {
namespace {

using ledger::Thread;

// In Thread::handle while the creator reads the job's copy of it.
constexpr uint64_t kBeingRead = 1;

// The job's routine may free that copy, so it does not start meanwhile.
void PublishOwnHandle(Thread& thread) {
  uint64_t seen = 0;
  for (int naps = 0;
       !thread.handle.compare_exchange_strong(seen, pthread_self()) && seen == kBeingRead && naps < 10'000;
       ++naps, seen = 0) {
    const timespec nap{0, 50'000};
    os::Syscall(SYS_nanosleep, &nap, 0);
  }
}

void* StartThread(void* argument) {
  const auto slot = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(argument));
  Session& session = *process.session.load(std::memory_order_acquire);
  Thread& thread = session.counters.thread(slot);
  PublishOwnHandle(thread);
  if (ExistingSession() != nullptr) {
    const Busy busy;
    JoinSession(session);
    AdoptSlot(slot);
    thread.tid.store(static_cast<uint32_t>(os::Syscall(SYS_gettid)), std::memory_order_relaxed);
    if (thread.stack_bytes != 0) {
      self.stack = {pthread_self() - thread.stack_bytes + os::PageBytes(), pthread_self() & ~uintptr_t{7}};
      Count(session, thread.creator, ledger::Kind::kThread, {thread.stack_bytes, ledger::kOneBlock}, false);
    }
  }
  return thread.routine(thread.argument);
}

// Returns 0 where the job gave the thread a stack of its own making.
size_t StackBytes(const pthread_attr_t* attributes) {
  pthread_attr_t defaults;
  if (attributes == nullptr) {
    pthread_attr_init(&defaults);
    attributes = &defaults;
  }
  void* bottom = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(attributes, &bottom, &bytes);
  if (reinterpret_cast<uintptr_t>(bottom) + bytes != 0) return 0;
  pthread_attr_getstacksize(attributes, &bytes);
  return bytes;
}

// Call before the handle can be reused, where that is possible.
void Unjoinable(pthread_t handle) {
  Session* session = ExistingSession();
  for (uint32_t slot = 0, end = session != nullptr ? session->counters.slots() : 0; slot < end; ++slot) {
    const Thread& thread = session->counters.thread(slot);
    if ((thread.holders.load(std::memory_order_acquire) & Thread::kJoinable) != 0 && thread.handle == handle) {
      return session->counters.ReleaseSlot(slot, Thread::kJoinable);
    }
  }
}

}  // namespace
}  // namespace memcreep::shim

using namespace memcreep::shim;  // NOLINT(google-build-using-namespace): the hooks must be global.

extern "C" {

MEMCREEP_HOOK int pthread_create(pthread_t* handle, const pthread_attr_t* attributes, void* (*routine)(void*),
                                 void* argument) noexcept {
  std::optional<uint32_t> slot;
  Enter([&](Session& session, const Registers& registers) {
    int state = PTHREAD_CREATE_JOINABLE;
    if (attributes != nullptr) pthread_attr_getdetachstate(attributes, &state);
    const uint32_t joinable = state == PTHREAD_CREATE_JOINABLE ? Thread::kJoinable : Thread::kRunning;
    slot = session.counters.ClaimSlot(Thread::kRunning | Thread::kCreator | joinable);
    if (!slot) return;
    Thread& thread = session.counters.thread(*slot);
    thread.handle = 0;
    thread.stack_bytes = StackBytes(attributes);
    thread.creator = session.stacks.Capture(registers, self.stack);
    thread.origin = session.stacks.OriginOfThread(thread.creator, OwnOrigin(session));
    thread.routine = routine;
    thread.argument = argument;
  });
  if (!slot) return next::pthread_create::Call(handle, attributes, routine, argument);

  Counters& counters = process.session.load(std::memory_order_acquire)->counters;
  Thread& thread = counters.thread(*slot);
  const int error =
      next::pthread_create::Call(handle, attributes, StartThread, reinterpret_cast<void*>(uintptr_t{*slot}));
  if (error != 0) {
    thread.holders.store(0, std::memory_order_release);
    return error;
  }
  // A thread that has started may already have freed `*handle`. One that has not could be joined before it does.
  uint64_t unset = 0;
  if (thread.handle.compare_exchange_strong(unset, kBeingRead)) thread.handle = *handle;
  counters.ReleaseSlot(*slot, Thread::kCreator);
  return 0;
}

MEMCREEP_HOOK int pthread_join(pthread_t handle, void** result) {
  Unjoinable(handle);
  return next::pthread_join::Call(handle, result);
}

MEMCREEP_HOOK int pthread_detach(pthread_t handle) noexcept {
  Unjoinable(handle);
  return next::pthread_detach::Call(handle);
}

MEMCREEP_HOOK int pthread_tryjoin_np(pthread_t handle, void** result) noexcept {
  Unjoinable(handle);
  return next::pthread_tryjoin_np::Call(handle, result);
}

MEMCREEP_HOOK int pthread_timedjoin_np(pthread_t handle, void** result, const timespec* deadline) {
  Unjoinable(handle);
  return next::pthread_timedjoin_np::Call(handle, result, deadline);
}

}  // extern "C"
