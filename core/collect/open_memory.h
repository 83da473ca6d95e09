// Gets a descriptor that reads a process's memory.
#pragma once

#include "core/collect/member.h"

namespace memcreep {

// Under Yama's ptrace_scope 1 only an ancestor may open it. The process is then asked to open its own and to hand it
// over, through a socket in `ledgers`, and this waits for it. Invalid if neither way works.
UniqueFd OpenMemory(const Kernel& kernel, const Member& member, const std::filesystem::path& ledgers);

}  // namespace memcreep
