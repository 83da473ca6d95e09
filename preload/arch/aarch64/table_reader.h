// Reads the numbers of .eh_frame, within bounds. After a failure, everything reads as 0.
#pragma once

#include <cstdint>
#include <cstring>

namespace memcreep::shim::arch {

class TableReader {
 public:
  TableReader() = default;
  TableReader(uintptr_t at, uintptr_t end) : at_(at), end_(end), is_sound_(at <= end) {}

  bool is_sound() const { return is_sound_; }
  bool HasMore() const { return is_sound_ && at_ < end_; }
  uintptr_t at() const { return at_; }
  void Fail() { is_sound_ = false; }

  // Passes over the next `bytes`, and gives a reader of them.
  TableReader Take(uint64_t bytes) {
    is_sound_ = is_sound_ && bytes <= end_ - at_;
    if (!is_sound_) return {};
    at_ += bytes;
    return {at_ - bytes, at_};
  }

  template <typename Number>
  Number Fixed() {
    Number number = 0;
    if (const TableReader bytes = Take(sizeof number); is_sound_)
      std::memcpy(&number, reinterpret_cast<const void*>(bytes.at_), sizeof number);
    return number;
  }

  uint64_t Unsigned() { return Leb128(false); }
  int64_t Signed() { return static_cast<int64_t>(Leb128(true)); }

  // In the form that the low bits of a DW_EH_PE_* byte name. What it is relative to is left to the caller.
  uint64_t Encoded(uint8_t encoding) {
    switch (encoding & 0x0f) {
      case 0x0:
      case 0x4:
      case 0xc:
        return Fixed<uint64_t>();
      case 0x3:
      case 0xb:
        return Fixed<uint32_t>();
      case 0x2:
      case 0xa:
        return Fixed<uint16_t>();
      default:
        Fail();
        return 0;
    }
  }

 private:
  uint64_t Leb128(bool is_signed) {
    uint64_t number = 0;
    for (int shift = 0; shift < 63; shift += 7) {
      const uint64_t byte = Fixed<uint8_t>();
      number |= (byte & 0x7f) << shift;
      if ((byte & 0x80) == 0) return is_signed && (byte & 0x40) != 0 ? number | ~uint64_t{0} << (shift + 7) : number;
    }
    Fail();
    return 0;
  }

  uintptr_t at_ = 0, end_ = 0;
  bool is_sound_ = false;
};

}  // namespace memcreep::shim::arch
