#include "core/collect/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "core/base/system.h"

namespace memcreep {
namespace {

constexpr size_t kMaxNamedSegments = 100'000;

struct FileFacts {
  std::pair<uint64_t, uint64_t> identity;
  uint64_t allocated;
};

// Does not ask a network file system's server, which could hang.
std::optional<FileFacts> RegularFile(int directory, const char* path) {
  struct statx file {};
  if (statx(directory, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO | STATX_BLOCKS, &file) != 0 ||
      !S_ISREG(file.stx_mode)) {
    return std::nullopt;
  }
  return FileFacts{{makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino}, file.stx_blocks * 512};
}

}  // namespace

void SharedMemory::NoteSegment(std::string_view path, uint64_t process, uint64_t stack) {
  if (named_.size() < kMaxNamedSegments) named_.try_emplace(std::string(path), Owner{process, stack});
  // A loader makes and unlinks one for every batch.
  if (named_.size() > 2 * named_after_sweep_ + 1000) ForgetUnlinked();
}

void SharedMemory::ForgetUnlinked() {
  absl::erase_if(named_, [](const auto& entry) { return access(entry.first.c_str(), F_OK) != 0; });
  named_after_sweep_ = named_.size();
}

void SharedMemory::Begin() {
  segments_.clear();
  if (!devices_.empty() && MonotonicNs() - devices_read_ns_ < 60 * kSecond) return;
  devices_read_ns_ = MonotonicNs();
  devices_.clear();
  for (const proc::Mount& mount : proc::ParseMountInfo(ReadFile("/proc/self/mountinfo").value_or(""))) {
    if (mount.type == "tmpfs" || mount.type == "ramfs") devices_.insert(mount.device);
  }
  // memfd, System V and shared anonymous memory all lie on one mount that is listed nowhere.
  const UniqueFd probe(memfd_create("probe", MFD_CLOEXEC));
  struct stat file {};
  if (fstat(probe.get(), &file) == 0) devices_.insert(file.st_dev);
}

void SharedMemory::AddMapping(uint64_t process, const proc::Area& area, uint64_t stack) {
  Segment& segment = segments_[{area.device, area.inode}];
  if (!segment.mapped) segment.owner = {process, stack};
  segment.mapped = true;
  segment.pss += area.pss - area.anon_pss() + (area.shared ? area.swap : 0);
  if (segment.allocated || area.name.ends_with(" (deleted)")) return;
  const auto file = RegularFile(AT_FDCWD, std::string(area.name).c_str());
  if (file && file->identity == std::pair(area.device, area.inode)) segment.allocated = file->allocated;
}

void SharedMemory::AddDescriptors(uint64_t process, int process_directory) {
  const UniqueFd descriptors = OpenAt(process_directory, "fd", O_DIRECTORY);
  for (const std::string& name : ListAt(process_directory, "fd")) {
    // What the standard streams were redirected to is not the job's doing.
    if (name == "0" || name == "1" || name == "2") continue;
    const auto file = RegularFile(descriptors.get(), name.c_str());
    if (!file || !IsMemoryDevice(file->identity.first)) continue;
    Segment& segment = segments_[file->identity];
    if (segment.owner.process == 0) segment.owner.process = process;
    segment.allocated = file->allocated;
  }
}

void SharedMemory::Charge(const std::vector<std::pair<uint64_t, Holdings*>>& holdings_by_process) {
  if (holdings_by_process.empty()) return;
  absl::erase_if(named_, [&](const auto& entry) {
    const auto file = RegularFile(AT_FDCWD, entry.first.c_str());
    if (!file) return true;
    Segment& segment = segments_[file->identity];
    if (!segment.mapped) segment.owner = entry.second;
    segment.allocated = file->allocated;
    return false;
  });
  const absl::flat_hash_map<uint64_t, Holdings*> alive(holdings_by_process.begin(), holdings_by_process.end());
  for (const auto& [identity, segment] : segments_) {
    const uint64_t bytes = segment.allocated.value_or(segment.pss);
    if (bytes == 0) continue;
    const auto owner = alive.find(segment.owner.process);
    Holdings& holdings = owner != alive.end() ? *owner->second : *holdings_by_process[0].second;
    Held& held = holdings[{journal::Holding::SHARED, segment.owner.stack}];
    held.bytes += bytes;
    held.blocks += ledger::kOneBlock;
    held.untouched = 0;
  }
}

}  // namespace memcreep
