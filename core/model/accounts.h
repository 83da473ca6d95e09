// The accounts that a job's memory is split into. docs/accounts.md explains each.
#pragma once

#include "core/model/causes.h"

namespace memcreep {

inline constexpr int64_t kKiB = 1 << 10;
inline constexpr int64_t kMiB = 1 << 20;

enum class Standing : uint8_t {
  kAtSites,      // Its bytes are measured stack by stack, so a site can leak in it.
  kInTotal,      // It is measured as a whole. Stacks, if it has any, only share out the blame.
  kBesideTotal,  // The kernel can take it back.
};

// Each row has the enumerator, the name in every output, its standing, and the cause that its growth is put down to.
#define MEMCREEP_ACCOUNTS(ROW)                                      \
  ROW(kHeap, "heap", kAtSites, kHeapLeak)                           \
  ROW(kPythonObjects, "python_objects", kAtSites, kPythonObjects)   \
  ROW(kMappings, "mappings", kAtSites, kMappingLeak)                \
  ROW(kThreadStacks, "thread_stacks", kAtSites, kThreadLeak)        \
  ROW(kStaticData, "static_data", kAtSites, kMappingLeak)           \
  ROW(kAllocatorSlack, "allocator_slack", kInTotal, kFragmentation) \
  ROW(kCopied, "copied", kInTotal, kCopyOnWrite)                    \
  ROW(kSharedMemory, "shared_memory", kAtSites, kSharedMemory)      \
  ROW(kPageTables, "page_tables", kInTotal, kMappingLeak)           \
  ROW(kMemcreep, "memcreep", kInTotal, kMappingLeak)                \
  ROW(kUnexplained, "unexplained", kInTotal, kMappingLeak)          \
  ROW(kFileCache, "file_cache", kBesideTotal, kFileCache)

enum class Account : uint8_t { MEMCREEP_ACCOUNTS(MEMCREEP_ENUMERATOR) };

struct AccountFacts {
  Account id;
  std::string_view name;
  Standing standing;
  Cause cause;
};

#define MEMCREEP_ACCOUNT_FACTS(id, name, standing, cause) \
  AccountFacts{Account::id, name, Standing::standing, Cause::cause},
inline constexpr std::array kAccounts = {MEMCREEP_ACCOUNTS(MEMCREEP_ACCOUNT_FACTS)};
#undef MEMCREEP_ACCOUNT_FACTS

constexpr const AccountFacts& FactsOf(Account account) { return kAccounts[static_cast<size_t>(account)]; }
constexpr std::string_view Name(Account account) { return FactsOf(account).name; }
constexpr bool IsInTotal(Account account) { return FactsOf(account).standing != Standing::kBesideTotal; }
constexpr bool IsHeldBySites(Account account) { return FactsOf(account).standing == Standing::kAtSites; }

struct Accounts {
  std::array<int64_t, kAccounts.size()> bytes{};

  int64_t& operator[](Account account) { return bytes[static_cast<size_t>(account)]; }
  int64_t operator[](Account account) const { return bytes[static_cast<size_t>(account)]; }
  int64_t total() const {
    int64_t sum = 0;
    for (size_t i = 0; i < bytes.size(); ++i) sum += IsInTotal(kAccounts[i].id) ? bytes[i] : 0;
    return sum;
  }
  Accounts& operator+=(const Accounts& other) {
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] += other.bytes[i];
    return *this;
  }
};

}  // namespace memcreep
