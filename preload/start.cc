// The shim's constructor: reads the settings, finds the recording, opens the ledger and sees to a collector.
// Whatever is allocated before it runs is forwarded and not counted.
#include <elf.h>
#include <gnu/libc-version.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "core/ledger/election.h"
#include "core/ledger/size.h"
#include "preload/mmap_hooks.h"
#include "preload/new_hooks.h"
#include "preload/next.h"
#include "preload/process_hooks.h"
#include "preload/python_hooks.h"
#include "preload/tracker.h"
#include "preload/unwind_rule.h"

// Defined by the memcreep command, which is never watched even if LD_PRELOAD is exported.
extern "C" [[gnu::weak, gnu::visibility("default")]] const int memcreep_is_the_command;

namespace memcreep::shim {
namespace {

using ledger::Path;
using ledger::Variable;

constexpr uint64_t kDefaultPeriod = 512 << 10;
constexpr uint64_t kLargestPeriod = uint64_t{1} << 36;

template <typename... Parts>
void Say(const Parts&... parts) {
  os::WriteError(ledger::Text<3000>("memcreep: ", parts..., "\n").view());
}

void ReadSettings(std::span<char*> arguments) {
  const std::string_view typed = Variable("MEMCREEP_SAMPLE_BYTES");
  settings.period = ledger::ParseSize(typed).value_or(0);
  if (settings.period == 0 || settings.period > kLargestPeriod) {
    if (!typed.empty() && settings.is_first)
      Say("MEMCREEP_SAMPLE_BYTES=", typed, " is not a size from 1 to 64G, so 512K is used.");
    settings.period = kDefaultPeriod;
  }
  settings.seed = ledger::LeadingNumber(Variable("MEMCREEP_SEED"), 0);
  const std::string_view word = Variable("MEMCREEP_EPOCH_WORD");
  settings.epoch_word.Assign(word.empty() ? "epoch" : word);
  settings.rank = ledger::Rank();
  for (const char* argument : arguments) settings.command.Append(settings.command.empty() ? "" : " ", argument);
}

// Descendants on the same host inherit the place, and touch the directory only to create their ledgers.
bool InheritPlace(ledger::Place& place) {
  place.job.Assign(Variable("MEMCREEP_JOB"));
  place.output.Assign(Variable("MEMCREEP_OUTPUT"));
  place.ledgers.Assign(Variable("MEMCREEP_LEDGERS"));
  return place.ledgers.view().ends_with(ledger::LedgersName(place.output.view(), place.job.view()).view());
}

// setenv would allocate, and under bash it is bash's own.
void ExportPlace(const ledger::Place& place) {
  static constinit std::array<Path, 3> added{};
  added[0].Assign("MEMCREEP_JOB=", place.job);
  added[1].Assign("MEMCREEP_OUTPUT=", place.output);
  added[2].Assign("MEMCREEP_LEDGERS=", place.ledgers);
  size_t count = 0;
  while (environ != nullptr && environ[count] != nullptr) ++count;
  auto** fresh = static_cast<const char**>(os::MapPrivate((count + added.size() + 1) * sizeof(char*)));
  if (fresh == nullptr) return;
  const char** end = std::remove_copy_if(environ, environ + count, fresh, [](std::string_view entry) {
    return std::ranges::any_of(
        added, [&](const Path& own) { return entry.starts_with(ledger::Head(own.view(), own.view().find('=') + 1)); });
  });
  for (const Path& entry : added) *end++ = entry.c_str();
  environ = const_cast<char**>(fresh);
}

void InspectAllocator() {
  const Module next_malloc = ModuleOf(next::malloc::Resolve());
  if (next_malloc.begin != ModuleOf(&gnu_get_libc_version).begin) settings.allocator = next_malloc;
  const Module first_malloc = ModuleOf(dlsym(RTLD_DEFAULT, "malloc"));
  // An executable that only takes malloc's address has a stub of that name, which is an undefined symbol.
  if (first_malloc.begin == ModuleOf(&InspectAllocator).begin) return;
  if (first_malloc.name[0] == '\0') {
    Dl_info info{};
    const Elf64_Sym* symbol = nullptr;
    const int found = dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &info,
                              reinterpret_cast<void**>(const_cast<Elf64_Sym**>(&symbol)), RTLD_DL_SYMENT);
    if (found != 0 && symbol != nullptr && symbol->st_shndx == SHN_UNDEF) return;
  } else if (settings.is_first) {
    Say(ledger::BaseName(first_malloc.name), " hides malloc from memcreep. Put libmemcreep.so first in LD_PRELOAD.");
  }
  settings.troubles |= ledger::kMallocNotHooked;
}

void StartCollector(Session& session) {
  int subreaper = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
  Path command;
  AppendPath(ModuleOf(&StartCollector), command);
  command.Cut(command.view().rfind('/'));
  command.Append("/../bin/memcreep");
  // Such a process would inherit the collector as a child, and find it when it waits.
  const bool may_start = subreaper == 0 && os::Pid() != 1;
  if (may_start ? ledger::EnsureCollector(command.c_str(), settings.place)
                : ledger::IsLocked(settings.place.ledgers.c_str())) {
    return;
  }
  session.file.Note(ledger::kNoCollector);
  session.warned = true;
  mknod(Path(settings.place.ledgers, "/", ledger::kWarnedFile).c_str(), S_IFREG | 0600, 0);
  Say(may_start ? "cannot start bin/memcreep beside the library" : "this process adopts orphans",
      ", so no collector runs and the report will have less detail. Use `memcreep run` for all of it.");
}

int Open(bool inherited) {
  if (inherited) return OpenSession(false);
  if (os::Limit(RLIMIT_FSIZE) < ledger::kFileBytes) return EFBIG;
  if (const int error = ledger::ClaimPlace(Variable("MEMCREEP_OUTPUT"), settings.place)) return error;
  if (settings.place.moved) Say("that directory holds another job's recording, so this one is ", settings.place.output);
  int error = OpenSession(false);
  // An earlier rank's collector may just have finished, and removed the directory.
  if (error == ENOENT && ledger::MakeLedgersDirectory(settings.place) == 0) error = OpenSession(false);
  return error;
}

void PrepareStacks(Session& session) {
  const PythonSupport python = PreparePythonFrames();
  if (python == PythonSupport::kKnown) WrapPythonAllocators();
  if (python == PythonSupport::kUnknownVersion) session.file.Note(ledger::kUnknownPython);
  PrepareUnwindRules(PythonEvalLoop());
}

[[gnu::constructor]] void Start(int argc, char** argv) {
  const Busy busy;
  next::ResolveAll();
  PrepareModules();
  ResolveOperators();
  process.opening = true;
  if (&memcreep_is_the_command != nullptr) {
    process.off = true;
    return;
  }

  const bool inherited = InheritPlace(settings.place);
  // The process that `memcreep run` started speaks for the job.
  settings.is_first = !inherited || ledger::LeadingNumber(Variable("MEMCREEP_FIRST"), 0) == os::Pid();
  ReadSettings({argv, static_cast<size_t>(argc)});
  InspectAllocator();
  const int error = Open(inherited);
  if (!inherited && !settings.place.ledgers.empty()) ExportPlace(settings.place);
  if (error != 0) {
    if (settings.is_first) {
      Say("cannot record in ", settings.place.output, ": ", ledger::DescribePlaceError(error),
          ". The job goes on unwatched. Check its limits, or set MEMCREEP_OUTPUT to a writable directory.");
    }
    process.off = true;
    dlerror();
    return;
  }

  Session& session = *ExistingSession();
  if (!inherited) StartCollector(session);
  PrepareThreadSlots();
  PrepareStacks(session);
  // The stack may grow further, but other mappings can lie only this far below its top.
  const auto top = reinterpret_cast<uintptr_t>(argv);
  self.stack = {top - std::min<uint64_t>(os::Limit(RLIMIT_STACK), 64 << 20), top};
  JoinSession(session);
  AdoptEarlyMappings(session);
  InstallProcessHandlers();
  dlerror();
  settings.started.store(true, std::memory_order_release);
}

}  // namespace
}  // namespace memcreep::shim
