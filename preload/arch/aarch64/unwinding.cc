// Runs a function's call frame instructions (DWARF 5, section 6.4) for the three registers that a step needs.
// libunwind before 1.7, which Debian 12 and Ubuntu 24.04 have, gives up at a function that signs its return address.
#include <algorithm>
#include <optional>
#include <span>

#include "preload/arch/aarch64/table_reader.h"
#include "preload/arch/arch.h"

namespace memcreep::shim::arch {
namespace {

constexpr uint64_t kFramePointerColumn = 29, kLinkColumn = 30, kStackPointerColumn = 31, kNoColumn = UINT64_MAX;

struct Description {
  uintptr_t function;
  uint64_t code_unit, data_unit;
  TableReader common_instructions, own_instructions;
};

// The entry at `address`, without its length.
TableReader EntryAt(const UnwindTables& tables, uintptr_t address) {
  if (address < tables.begin) return {};
  TableReader rest(address, tables.end);
  return rest.Take(rest.Fixed<uint32_t>());
}

std::optional<Description> Describe(const UnwindTables& tables, uintptr_t address) {
  struct Pair {
    int32_t function, entry;
  };
  const std::span index(reinterpret_cast<const Pair*>(tables.index), tables.count);
  const auto after = std::ranges::upper_bound(index, address, {}, [&](Pair p) { return tables.origin + p.function; });
  if (after == index.begin()) return std::nullopt;
  Description found{.function = tables.origin + after[-1].function};
  TableReader own = EntryAt(tables, tables.origin + after[-1].entry);
  const uintptr_t link = own.at();
  TableReader common = EntryAt(tables, link - own.Fixed<uint32_t>());

  if (common.Fixed<uint32_t>() != 0 || common.Fixed<uint8_t>() > 3) return std::nullopt;
  TableReader letters = common;
  while (common.Fixed<char>() != 0) {
  }
  found.code_unit = common.Unsigned();
  found.data_unit = common.Signed();
  if (common.Unsigned() != kLinkColumn || letters.Fixed<char>() != 'z') return std::nullopt;
  TableReader extras = common.Take(common.Unsigned());
  uint8_t encoding = 0;
  for (char letter = 0; (letter = letters.Fixed<char>()) != 0;) {
    if (letter == 'R') encoding = extras.Fixed<uint8_t>();
    if (letter == 'L') extras.Take(1);
    if (letter == 'P') extras.Encoded(extras.Fixed<uint8_t>());
  }

  own.Encoded(encoding);
  if (address - found.function >= own.Encoded(encoding)) return std::nullopt;
  own.Take(own.Unsigned());
  found.common_instructions = common;
  found.own_instructions = own;
  return extras.is_sound() && own.is_sound() ? std::optional(found) : std::nullopt;
}

// Offsets are from the caller's stack pointer, and wrap.
struct Row {
  static constexpr uint64_t kUnchanged = 1, kLost = 3;  // No register is saved at an odd address.
  uint64_t base = kNoColumn, size = 0;
  uint64_t frame_pointer = kUnchanged, link = kUnchanged;
};

class Machine {
 public:
  Machine(const Description& description, uintptr_t address) : description_(description), address_(address) {}

  std::optional<Row> RowAtAddress() {
    if (!Run(description_.common_instructions)) return std::nullopt;
    first_ = row_;
    return Run(description_.own_instructions) ? std::optional(row_) : std::nullopt;
  }

 private:
  enum Code : uint8_t {
    kNothing = 0x00,
    kAdvance1 = 0x02,
    kAdvance2 = 0x03,
    kAdvance4 = 0x04,
    kOffsetExtended = 0x05,
    kRestoreExtended = 0x06,
    kUndefined = 0x07,
    kSameValue = 0x08,
    kRegister = 0x09,
    kRemember = 0x0a,
    kRecall = 0x0b,
    kDefine = 0x0c,
    kDefineRegister = 0x0d,
    kDefineOffset = 0x0e,
    kDefineExpression = 0x0f,
    kExpression = 0x10,
    kOffsetSigned = 0x11,
    kDefineSigned = 0x12,
    kDefineOffsetSigned = 0x13,
    kValueOffset = 0x14,
    kValueOffsetSigned = 0x15,
    kValueExpression = 0x16,
    kToggleSigningWithPc = 0x2c,
    kToggleSigning = 0x2d,
    kArgumentsSize = 0x2e,
    // These have an operand in their low six bits.
    kAdvance = 0x40,
    kOffset = 0x80,
    kRestore = 0xc0,
  };

  bool Run(TableReader code) {
    while (code.HasMore() && description_.function + advanced_ * description_.code_unit <= address_) Execute(code);
    return code.is_sound();
  }

  void Execute(TableReader& code) {
    const auto byte = code.Fixed<uint8_t>();
    const uint8_t operation = byte >= kAdvance ? byte & 0xc0 : byte;
    const uint64_t unit = description_.data_unit;
    switch (operation) {
      case kNothing:
      case kToggleSigning:  // Taking a signature off an address that has none changes nothing.
      case kToggleSigningWithPc:
        return;
      case kArgumentsSize:
        code.Unsigned();
        return;
      case kAdvance:
        advanced_ += byte & 0x3f;
        return;
      case kAdvance1:
        advanced_ += code.Fixed<uint8_t>();
        return;
      case kAdvance2:
        advanced_ += code.Fixed<uint16_t>();
        return;
      case kAdvance4:
        advanced_ += code.Fixed<uint32_t>();
        return;
      case kRemember:
        if (depth_ == remembered_.size()) return code.Fail();
        remembered_[depth_++] = row_;
        return;
      case kRecall:
        if (depth_ == 0) return code.Fail();
        row_ = remembered_[--depth_];
        return;
      case kDefine:
      case kDefineSigned:
      case kDefineRegister:
        row_.base = code.Unsigned();
        if (operation != kDefineRegister) row_.size = operation == kDefine ? code.Unsigned() : code.Signed() * unit;
        return;
      case kDefineOffset:
        row_.size = code.Unsigned();
        return;
      case kDefineOffsetSigned:
        row_.size = code.Signed() * unit;
        return;
      case kDefineExpression:
        code.Take(code.Unsigned());
        row_.base = kNoColumn;
        return;
      default:
        return PlaceRegister(operation, byte >= kAdvance ? byte & 0x3f : code.Unsigned(), code);
    }
  }

  void PlaceRegister(uint8_t operation, uint64_t column, TableReader& code) {
    uint64_t place = Row::kLost;
    switch (operation) {
      case kOffset:
      case kOffsetExtended:
        place = code.Unsigned() * description_.data_unit;
        break;
      case kOffsetSigned:
        place = code.Signed() * description_.data_unit;
        break;
      case kRestore:
      case kRestoreExtended:
        place = column == kLinkColumn ? first_.link : first_.frame_pointer;
        break;
      case kSameValue:
        place = Row::kUnchanged;
        break;
      case kUndefined:
        break;
      case kRegister:
      case kValueOffset:
      case kValueOffsetSigned:
        code.Unsigned();
        break;
      case kExpression:
      case kValueExpression:
        code.Take(code.Unsigned());
        break;
      default:
        code.Fail();
    }
    if (column == kFramePointerColumn) row_.frame_pointer = place;
    if (column == kLinkColumn) row_.link = place;
  }

  const Description& description_;
  uintptr_t address_;
  uint64_t advanced_ = 0;
  Row row_, first_;
  std::array<Row, 8> remembered_;
  size_t depth_ = 0;
};

UnwindRule Pack(const Row& row) {
  constexpr uint64_t kMask = (uint64_t{1} << UnwindRule::kDistanceBits) - 1;
  const auto fits = [](uint64_t bytes) { return (bytes & ~(8 * kMask)) == 0; };
  const uint64_t return_depth = row.link == Row::kUnchanged ? 0 : -row.link;
  if ((row.base != kStackPointerColumn && row.base != kFramePointerColumn) || !fits(row.size) || !fits(return_depth))
    return {.base = UnwindRule::kOutermost};
  const auto apart = static_cast<int64_t>(row.link - row.frame_pointer);
  const bool is_beside = fits(-row.frame_pointer) && apart == 8 * static_cast<int8_t>(apart / 8);
  return {.size = row.size / 8 & kMask,
          .return_depth = return_depth / 8 & kMask,
          .frame_pointer_depth = static_cast<int8_t>(is_beside ? apart / 8 : 0),
          .base = row.base == kStackPointerColumn ? UnwindRule::kStackPointer : UnwindRule::kFramePointer};
}

}  // namespace

void PrepareToReadRules() {}

FoundRule ReadRule(const UnwindTables& tables, uintptr_t address) {
  const std::optional<Description> description = Describe(tables, address);
  if (!description) return {};
  return {Pack(Machine(*description, address).RowAtAddress().value_or(Row{})), description->function};
}

}  // namespace memcreep::shim::arch
