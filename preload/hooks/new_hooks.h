#pragma once

namespace memcreep::shim {

// Looks up the next definition of every form of operator new and delete. Call where dlsym is safe.
void ResolveOperators();

// Where nobody defined the operators at the start, a module that is loaded later must get its own or its runtime's, as
// it would without the shim. Those end in malloc. So the shim's are taken out of its symbol table. Call once.
void WithdrawUnneededOperators();

}  // namespace memcreep::shim
