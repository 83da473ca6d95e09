// Changes to a journal that get past its checksums and its parser, which nearly every changed byte fails.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <random>

#include "core/recording/journal.h"

namespace memcreep::fuzz {
namespace internal {

using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

inline constexpr size_t kHeadBytes = 12;

// Each with its head.
inline std::vector<std::string_view> RecordsOf(std::string_view bytes) {
  std::vector<std::string_view> records;
  for (size_t at = kJournalMagic.size(); at + kHeadBytes <= bytes.size(); at += records.back().size()) {
    uint32_t length = 0;
    std::memcpy(&length, &bytes[at], sizeof length);
    records.push_back(bytes.substr(at, kHeadBytes + length));
  }
  return records;
}

// Empty if it does not parse.
inline std::string WithHead(std::string_view payload) {
  const google::protobuf::LogSilencer quiet;
  journal::Record record;
  return record.ParseFromArray(payload.data(), static_cast<int>(payload.size())) ? EncodeRecord(record) : "";
}

inline std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline CodedInputStream StreamOf(std::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
}

// Each with its tag. None if this is not a message.
inline std::vector<std::string_view> FieldsOf(std::string_view message) {
  std::vector<std::string_view> fields;
  CodedInputStream stream = StreamOf(message);
  for (size_t at = 0; at < message.size(); at += fields.back().size()) {
    if (!Wire::SkipField(&stream, stream.ReadTag())) return {};
    fields.push_back(message.substr(at, stream.CurrentPosition() - at));
  }
  return fields;
}

// Small, near the old one, or at the edge of a type.
inline uint64_t OtherNumber(uint64_t old, std::mt19937& random) {
  const uint64_t power = uint64_t{1} << random() % 64;
  const std::array<uint64_t, 8> numbers = {random() % 13, power,     -power,    old + power,
                                           old - power,   INT64_MAX, INT32_MAX, uint64_t{INT64_MAX} + 1};
  return numbers[random() % numbers.size()];
}

inline std::string ChangedMessage(std::string_view message, std::mt19937& random);

inline std::string ChangedField(std::string_view field, std::mt19937& random) {
  CodedInputStream stream = StreamOf(field);
  const uint32_t tag = stream.ReadTag();
  const Wire::WireType type = Wire::GetTagWireType(tag);
  uint64_t number = 0;
  if (type == Wire::WIRETYPE_VARINT && stream.ReadVarint64(&number))
    return Varint(tag) + Varint(OtherNumber(number, random));
  if (type == Wire::WIRETYPE_LENGTH_DELIMITED && stream.ReadVarint64(&number)) {
    const std::string inner = ChangedMessage(field.substr(stream.CurrentPosition()), random);
    return Varint(tag) + Varint(inner.size()) + inner;
  }
  if (type != Wire::WIRETYPE_FIXED64 || !stream.ReadLittleEndian64(&number)) return "";
  number = OtherNumber(number, random);
  return Varint(tag) + std::string(reinterpret_cast<const char*>(&number), sizeof number);
}

// One field, at any depth, is changed, dropped, doubled or added. A text gets one other byte.
inline std::string ChangedMessage(std::string_view message, std::mt19937& random) {
  const std::vector<std::string_view> fields = FieldsOf(message);
  std::string changed(message);
  if (fields.empty() && !changed.empty()) {
    const size_t at = random() % changed.size();
    return changed.replace(at, 1, 1, static_cast<char>(random()));
  }
  const size_t choice = random() % 12;
  if (fields.empty() || choice < 2) {
    const size_t number = 1 + random() % (choice == 0 ? 30 : 10);
    return changed + Varint(number << 3) + Varint(OtherNumber(0, random));
  }
  const std::string_view field = fields[random() % fields.size()];
  const size_t at = field.data() - message.data();
  if (choice == 2) return changed.erase(at, field.size());
  if (choice == 3) return changed + ChangedField(field, random);
  return changed.replace(at, field.size(), ChangedField(field, random));
}

}  // namespace internal

// Records that do not parse are left out.
inline std::string WithChecksumsMended(std::string_view bytes) {
  std::string mended(kJournalMagic);
  for (const std::string_view record : internal::RecordsOf(bytes))
    mended += internal::WithHead(record.substr(internal::kHeadBytes));
  return mended;
}

// Or, now and then, without one of its records.
inline std::string WithFieldChanged(std::string_view bytes, std::mt19937& random) {
  const std::vector<std::string_view> records = internal::RecordsOf(bytes);
  if (records.empty()) return std::string(kJournalMagic) + EncodeRecord({});
  const std::string_view record = records[random() % records.size()];
  const std::string payload = internal::ChangedMessage(record.substr(internal::kHeadBytes), random);
  return std::string(bytes).replace(record.data() - bytes.data(), record.size(),
                                    random() % 8 == 0 ? "" : internal::WithHead(payload));
}

}  // namespace memcreep::fuzz
