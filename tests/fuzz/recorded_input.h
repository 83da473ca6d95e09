// What a recording holds: journals, and ledgers that were left behind. Both go all the way to the renderers.
#pragma once

#include <sys/mman.h>

#include "core/recording/journal.h"
#include "core/recording/leftovers.h"
#include "tests/fuzz/require.h"
#include "tools/render/json.h"
#include "tools/render/markdown.h"
#include "tools/render/ruling.h"
#include "tools/render/text.h"
#include "tools/support/open_report.h"

namespace memcreep::fuzz {

inline void AnalyzeAndRender(Recording& recording) {
  recording.Sort();
  const Report report = Analyze(recording, {.epochs = 30});
  RenderJson(report);
  const Ruling ruling = Judge(report, {GrowthLimit{kMiB}, 64 * kMiB, DigestOf(report), {"KeepResults"}});
  Require(!report.is_damaged || ruling.outcome != Outcome::kPass, "a damaged recording never passes");
  const std::string shown = RenderText(report, {}) + RenderMarkdown(report) + RenderRulingJunit(ruling);
  Require(std::ranges::none_of(shown, [](unsigned char c) { return c < ' ' && c != '\n'; }),
          "no control character is shown");
}

// With the checksums put right, so that a changed byte reaches the analysis. Records that do not parse are left out.
inline std::string WithChecksumsMended(std::string_view bytes) {
  constexpr size_t kHeadBytes = 12;
  std::string mended(kJournalMagic);
  for (size_t at = kJournalMagic.size(); at + kHeadBytes <= bytes.size();) {
    uint32_t length = 0;
    std::memcpy(&length, &bytes[at], sizeof length);
    journal::Record record;
    if (record.ParseFromString(std::string(bytes.substr(at + kHeadBytes, length)))) mended += EncodeRecord(record);
    at += kHeadBytes + length;
  }
  return mended;
}

inline void FuzzJournal(std::string_view bytes) {
  const google::protobuf::LogSilencer quiet;
  Require(ReadJournal(bytes, [](journal::Record&) {}).offset <= bytes.size(), "the reader stays in the file");
  Recording recording;
  HostRecording* host = &recording.hosts[""];
  const JournalEnd end = ReadJournal(WithChecksumsMended(bytes), [&](journal::Record& record) {
    if (record.has_host()) (host = &recording.hosts[record.host().key()])->host = record.host();
    recording.Add(*host, record);
  });
  recording.damaged = end.kind == JournalEnd::kDamaged;
  AnalyzeAndRender(recording);
}

// A ledger of a killed process that had no collector. Line 7 of train.py kept 4 MiB in each of 7 closed epochs.
class SampleLedger {
 public:
  SampleLedger()
      : bytes_(static_cast<std::byte*>(mmap(nullptr, ledger::kFileBytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    ledger::Header& header = view().header();
    header.magic = ledger::kMagic;
    header.nonce = header.pid = 42;
    header.created_ns = std::nano::den;
    header.period = 512 << 10;
    header.rank = -1;
    Append<ledger::String>(ledger::kStrings).length = 8;
    std::memcpy(&Append<ledger::String>(ledger::kStrings), "train.py", 8);
    Append<ledger::Node>(ledger::kNodes) = {.place = 1, .name = 1, .where = 20, .is_python = 1};
    Append<ledger::Node>(ledger::kNodes) = {.parent = 1, .place = 1, .name = 1, .where = 7, .is_python = 1};
    ledger::Bucket& bucket = Append<ledger::Bucket>(ledger::kSamples);
    for (int64_t i = 0; i < 8; ++i) {
      bucket.addresses[i] = (i + 1) << 30;
      bucket.samples[i] = {.size = 4 * kMiB, .weight = 4 * kMiB, .stack = 2};
      Append<ledger::Total>(ledger::kTotals) = {2, ledger::Kind::kHeap, i * 4 * kMiB,
                                                i * static_cast<int64_t>(ledger::kOneBlock)};
      ledger::Mark& mark = Append<ledger::Mark>(ledger::kMarks);
      mark.state = ledger::Mark::kOwn;
      mark.time_ns = (i + 2) * std::nano::den;
      mark.number = i + 1;
      mark.totals_begin = i;
      mark.totals_count = 1;
      mark.anon_kib = 1024 + i * 4096;
    }
    Append<ledger::Counter>(ledger::kCounters).made_bytes = 32 * kMiB;
    Append<ledger::Thread>(ledger::kThreads).holders = ledger::Thread::kRunning;
    Append<ledger::Mapping>(ledger::kMappings).end = 4096;
  }
  ~SampleLedger() { munmap(bytes_, ledger::kFileBytes); }
  SampleLedger(const SampleLedger&) = delete;
  SampleLedger& operator=(const SampleLedger&) = delete;

  ledger::View view(size_t size = ledger::kFileBytes) const { return ledger::View({bytes_, size}); }

  // Each four bytes say where, in the header or near the start of a section, and what to write there.
  void Damage(std::string_view edits) {
    for (; edits.size() >= 4; edits.remove_prefix(4)) {
      const auto byte = [&](size_t i) { return static_cast<size_t>(static_cast<uint8_t>(edits[i])); };
      const size_t section = byte(0) % (ledger::kSectionCount + 2);
      const size_t tail = sizeof(ledger::Header) - 320;  // The counts, past the long texts.
      const size_t base = section < ledger::kSectionCount    ? ledger::kSectionOffsets[section]
                          : section == ledger::kSectionCount ? 0
                                                             : tail;
      bytes_[base + ((byte(1) | byte(2) << 8) % (section == ledger::kMarks ? 1024 : 320))] =
          static_cast<std::byte>(byte(3));
    }
  }

 private:
  template <typename Entry>
  Entry& Append(ledger::Section section) {
    const uint64_t index = view().header().used[section]++;
    view().header().committed[section] = ledger::kBlockBytes;
    return reinterpret_cast<Entry*>(bytes_ + ledger::kSectionOffsets[section])[index];
  }

  std::byte* bytes_;
};

// Bytes left over after the edits cut the file short.
inline void FuzzLedger(std::string_view bytes) {
  SampleLedger sample;
  sample.Damage(bytes);
  const bool is_cut = bytes.size() % 4 == 3;
  const auto last = static_cast<uint8_t>(is_cut ? bytes.back() : 0);
  const ledger::View view =
      sample.view(is_cut ? ledger::kSectionOffsets[last % ledger::kSectionCount] + last : ledger::kFileBytes);
  if (!view.IsValid()) return;
  Recording recording;
  FoldLeftoverLedger(view, bytes.size() % 4 == 2, recording.hosts["host"], recording);
  AnalyzeAndRender(recording);
}

}  // namespace memcreep::fuzz
