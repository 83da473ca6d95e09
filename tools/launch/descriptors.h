#pragma once

namespace memcreep {

// Closes what this process was started with, apart from stderr, so that a pipe ends when the job closes it. Descriptors
// that memcreep opened itself are told apart by their close-on-exec flag.
void CloseInheritedDescriptors();

}  // namespace memcreep
