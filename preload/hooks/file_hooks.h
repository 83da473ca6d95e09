// Files that are opened for writing. One in a tmpfs is memory, and stays so after the job has closed it.
#pragma once

#include "preload/engine/session.h"

namespace memcreep::shim {

// Tells the collector of a file in memory, if it has a name. The caller is on a side stack.
void NoteSegment(Session& session, int fd, ledger::StackId stack, bool was_just_opened);

}  // namespace memcreep::shim
