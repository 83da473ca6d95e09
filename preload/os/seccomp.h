// Tells whether the shim can go on under a seccomp filter, by running the filter on each system call that it makes.
#pragma once

#include <linux/filter.h>

#include <span>

namespace memcreep::shim {

bool FilterToleratesShim(std::span<const sock_filter> filter);

}  // namespace memcreep::shim
