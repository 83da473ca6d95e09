#include "core/recording/journal.h"

#include <fcntl.h>
#include <zlib.h>

#include "core/ledger/directory.h"

namespace memcreep {
namespace {

struct RecordHead {
  uint32_t length, length_checksum, payload_checksum;
};

uint32_t Checksum(const void* bytes, size_t size) { return crc32_z(0, static_cast<const Bytef*>(bytes), size); }

JournalEnd::Kind CheckMagic(std::string_view found) {
  if (found == kJournalMagic) return JournalEnd::kWhole;
  if (kJournalMagic.starts_with(found)) return JournalEnd::kCutShort;
  const size_t version = kJournalMagic.rfind(' ') + 1;
  const bool newer =
      found.starts_with(kJournalMagic.substr(0, version)) && ledger::LeadingNumber(found.substr(version), 0) > 1;
  return newer ? JournalEnd::kNewerVersion : JournalEnd::kDamaged;
}

}  // namespace

std::string EncodeRecord(const journal::Record& record) {
  const std::string payload = record.SerializeAsString();
  RecordHead head{static_cast<uint32_t>(payload.size()), 0, Checksum(payload.data(), payload.size())};
  head.length_checksum = Checksum(&head.length, sizeof head.length);
  return std::string(reinterpret_cast<const char*>(&head), sizeof head) + payload;
}

journal::Host DescribeHost() {
  utsname system{};
  uname(&system);
  journal::Host host;
  host.set_key(ledger::HostKey().c_str());
  host.set_name(system.nodename);
  host.set_monotonic_ns(MonotonicNs());
  host.set_wall_ns(WallNs());
  return host;
}

absl::StatusOr<JournalWriter> JournalWriter::Create(const std::filesystem::path& path, const journal::Host& host) {
  UniqueFd fd = OpenAt(AT_FDCWD, path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  journal::Record first;
  *first.mutable_host() = host;
  if (!fd || !WriteAll(fd.get(), std::string(kJournalMagic) + EncodeRecord(first))) {
    return ErrnoError("cannot write " + path.string());
  }
  return JournalWriter(std::move(fd));
}

bool JournalWriter::Append(const journal::Record& record) {
  failed_ = failed_ || !WriteAll(fd_.get(), EncodeRecord(record));
  return !failed_;
}

bool JournalWriter::IsHealthy() const {
  struct stat file {};
  return !failed_ && fstat(fd_.get(), &file) == 0 && file.st_nlink > 0;
}

JournalEnd ReadJournal(const std::function<size_t(char*, size_t)>& read,
                       const std::function<void(journal::Record&)>& take) {
  std::string payload(kJournalMagic.size(), '\0');
  payload.resize(read(payload.data(), payload.size()));
  if (const JournalEnd::Kind kind = CheckMagic(payload); kind != JournalEnd::kWhole) return {kind, 0};

  for (size_t offset = kJournalMagic.size();; offset += sizeof(RecordHead) + payload.size()) {
    RecordHead head{};
    const size_t got = read(reinterpret_cast<char*>(&head), sizeof head);
    if (got == 0) return {JournalEnd::kWhole, offset};
    // After a power cut, a file can end in zeroes that were never written.
    if (got < sizeof head || (head.length | head.length_checksum | head.payload_checksum) == 0) {
      return {JournalEnd::kCutShort, offset};
    }
    if (head.length_checksum != Checksum(&head.length, sizeof head.length) || head.length > kMaxRecordBytes) {
      return {JournalEnd::kDamaged, offset};
    }
    payload.resize(head.length);
    if (read(payload.data(), payload.size()) < payload.size()) return {JournalEnd::kCutShort, offset};
    journal::Record record;
    if (head.payload_checksum != Checksum(payload.data(), payload.size()) || !record.ParseFromString(payload)) {
      return {JournalEnd::kDamaged, offset};
    }
    take(record);
  }
}

JournalEnd ReadJournal(std::string_view bytes, const std::function<void(journal::Record&)>& take) {
  const auto read = [&bytes](char* buffer, size_t size) {
    const size_t count = bytes.copy(buffer, size);
    bytes.remove_prefix(count);
    return count;
  };
  return ReadJournal(read, take);
}

}  // namespace memcreep
