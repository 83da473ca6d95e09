// The allocation and mapping functions at their edges, and the state that they must leave alone.
#include <cfenv>
#include <span>

#include "tests/hosts/host.h"

namespace host {

HOST(failed_allocations) {
  void* block = malloc(4 * kMiB);
  memset(block, 7, malloc_usable_size(block));
  const size_t impossible = Opaque(SIZE_MAX / 4);
  MUST(malloc(impossible) == nullptr && errno == ENOMEM);
  MUST(calloc(impossible, 16) == nullptr && reallocarray(Opaque(block), impossible, 16) == nullptr);
  MUST(realloc(Opaque(block), impossible) == nullptr && static_cast<char*>(block)[kMiB] == 7);
  void* aligned = block;
  MUST(posix_memalign(&aligned, 24, 4 * kMiB) == EINVAL && aligned == block);
  free(block);
}

HOST(aligned_allocations) {
  for (size_t alignment = 8; alignment <= kMiB; alignment *= 2) {
    void* block = nullptr;
    MUST(posix_memalign(&block, alignment, 2 * kMiB) == 0);
    for (void* each : {block, aligned_alloc(alignment, 2 * kMiB), memalign(alignment, 100)}) {
      MUST(each != nullptr && reinterpret_cast<uintptr_t>(Opaque(each)) % alignment == 0);
      free(each);
    }
  }
}

HOST(hidden_state_is_kept) {
  MUST(dlsym(RTLD_DEFAULT, "no_such_symbol") == nullptr);
  srandom(1);
  const auto expected = random();
  srandom(1);
  // Most AArch64 processors cannot trap, so there only the flag would tell.
  MUST(fesetround(FE_TOWARDZERO) == 0 && feclearexcept(FE_ALL_EXCEPT) == 0);
  feenableexcept(FE_INEXACT);
  const auto mode = [] {
    femode_t now{};
    uint64_t bits = 0;
    fegetmode(&now);
    memcpy(&bits, &now, sizeof now);
    return bits;
  };
  const uint64_t strict_mode = mode();
  for (int i = 0; i < 200; ++i) {
    errno = EDOM;
    Churn();
    MUST(munmap(MapPages(kMiB), kMiB) == 0 && errno == EDOM && mode() == strict_mode &&
         fetestexcept(FE_ALL_EXCEPT) == 0);
  }
  fesetenv(FE_DFL_ENV);
  const char* pending = dlerror();
  MUST(pending != nullptr && strstr(pending, "no_such_symbol") != nullptr && random() == expected);
}

HOST(mappings_cut_and_moved) {
  char* pages = MapPages(64 * Page());
  MUST(munmap(pages + 8 * Page(), 8 * Page()) == 0 && munmap(pages, Page()) == 0);
  MUST(mmap(pages + 20 * Page(), Page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
  pages[40 * Page()] = 5;
  auto* moved = static_cast<char*>(mremap(pages + 40 * Page(), Page(), 4 * kMiB, MREMAP_MAYMOVE));
  MUST(moved != MAP_FAILED && moved[0] == 5 && munmap(moved, 4 * kMiB) == 0);
  MUST(munmap(pages + 1, Page()) == -1 && errno == EINVAL);
  MUST(mmap(nullptr, Page(), PROT_READ, MAP_SHARED, -1, 0) == MAP_FAILED && errno == EBADF);
  MUST(munmap(pages, 64 * Page()) == 0);
}

HOST(many_blocks_and_mappings) {
  static std::array<void*, 10'000> room;
  // Each block makes a page resident, and hundreds of MiB in seconds would rightly be warned of.
  const std::span blocks(room.data(), room.size() * 4 * kKiB / Page());
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i] = MapPages(Page(), i % 2 == 0 ? PROT_NONE : PROT_READ);
  for (void*& block : blocks) MUST(munmap(block, Page()) == 0 && (block = malloc(100 * kKiB)) != nullptr);
  for (size_t i = 0; i < blocks.size(); ++i) free(blocks[i * 7919 % blocks.size()]);
}

HOST(child_refills_a_gap) {
  constexpr size_t kBytes = 512 * kMiB;
  char* gap = MapPages(kBytes, PROT_NONE);
  InChild([&] {
    MUST(munmap(gap, kBytes) == 0);
    for (int i = 0; i < 1000; ++i) free(Opaque(malloc(20 * kKiB)));
    MUST(mmap(gap, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == gap);
    Churn();
  });
}

HOST(writes_of_unreadable_memory) {
  const int output = dup(STDOUT_FILENO);
  MUST(dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) == STDOUT_FILENO);
  char* pages = MapPages(2 * Page());
  memset(pages, 'e', Page());
  MUST(mprotect(pages + Page(), Page(), PROT_NONE) == 0 &&
       static_cast<size_t>(write(STDOUT_FILENO, pages, 2 * Page())) == 2 * Page());
  MUST(dup2(output, STDOUT_FILENO) == STDOUT_FILENO);
}

}  // namespace host
