// A journal file: a magic string, then records that are only ever appended.
//
//   record = length (4 bytes)  CRC-32 of the length (4)  CRC-32 of the payload (4)  payload: a journal::Record
//
// The length has its own checksum so that a file that was cut short can be told from one that is damaged.
// A recording has one *.journal for each collector, symbol helper and `run`. The latest ticks alternate between two
// *.recent files of the same format.
#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "core/base/system.h"
#include "core/recording/journal.pb.h"

namespace memcreep {

inline constexpr std::string_view kJournalMagic = "memcreep journal 1\n";
inline constexpr std::string_view kJournalSuffix = ".journal";
inline constexpr std::string_view kRecentSuffix = ".recent";
inline constexpr std::string_view kUnwrittenSuffix = ".unwritten";  // Empty: says that a write to the journal failed.
inline constexpr size_t kMaxRecordBytes = 64 << 20;

std::string EncodeRecord(const journal::Record& record);

// This host, now.
journal::Host DescribeHost();

class JournalWriter {
 public:
  // The file must not exist. `host` goes into its first record.
  static absl::StatusOr<JournalWriter> Create(const std::filesystem::path& path, const journal::Host& host);

  // After one failure nothing more is written, since it would follow half a record.
  bool Append(const journal::Record& record);

  // False once a write has failed or the file has been deleted.
  bool IsHealthy() const;

 private:
  explicit JournalWriter(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
  bool failed_ = false;
};

struct JournalEnd {
  enum Kind { kWhole, kCutShort, kDamaged, kNewerVersion } kind = kWhole;
  size_t offset = 0;  // Everything before this was read.
};

// `read(buffer, size)` returns fewer bytes only at the end of the input.
JournalEnd ReadJournal(const std::function<size_t(char*, size_t)>& read,
                       const std::function<void(journal::Record&)>& take);
JournalEnd ReadJournal(std::string_view bytes, const std::function<void(journal::Record&)>& take);

}  // namespace memcreep
