// Where CPython keeps what the shim reads, as byte offsets, for each minor version and kind of build.
// tests/conda checks every row against that version's own headers.
#pragma once

#include <array>
#include <cstdint>

namespace memcreep::shim {

struct PythonLayout {
  int minor;
  uint16_t thread_frame;     // PyThreadState: the current frame. From 3.11 to 3.12, in the current CFrame instead.
  uint16_t thread_cframe;    // PyThreadState: the current CFrame, or 0 where there are none.
  uint16_t cframe_previous;  // A CFrame is a local variable of each call of the interpreter's loop.
  uint16_t frame_previous;
  uint16_t frame_code;
  uint16_t frame_instruction;  // An index up to 3.10, then a pointer into the code object.
  uint16_t frame_entry;        // 3.11: is_entry. Later: owner.
  uint16_t code_instructions;
  uint16_t code_file;
  uint16_t code_name;
  uint16_t code_first_line;
  uint16_t ascii_text;    // sizeof(PyASCIIObject)
  uint16_t compact_text;  // sizeof(PyCompactUnicodeObject)
  // These are 0 but in a free-threaded build.
  uint16_t longer_header;  // By how much PyObject is.
  uint16_t text_shift;     // How many bits further up a string's flags lie.
  uint16_t code_copies;    // Each thread runs a copy of the instructions,
  uint16_t frame_copy;     // whose index is here.

  bool is_free_threaded() const { return longer_header != 0; }
};

inline constexpr std::array<PythonLayout, 11> kPythonLayouts = {{
    {7, 24, 0, 0, 24, 32, 104, 0, 0, 96, 104, 36, 48, 72, 0, 0, 0, 0},
    {8, 24, 0, 0, 24, 32, 104, 0, 0, 104, 112, 40, 48, 72, 0, 0, 0, 0},
    {9, 24, 0, 0, 24, 32, 104, 0, 0, 104, 112, 40, 48, 72, 0, 0, 0, 0},
    {10, 24, 48, 8, 24, 32, 96, 0, 0, 104, 112, 40, 48, 72, 0, 0, 0, 0},
    {11, 8, 56, 16, 48, 32, 56, 68, 184, 112, 120, 72, 48, 72, 0, 0, 0, 0},
    {12, 0, 56, 8, 8, 0, 56, 70, 192, 112, 120, 68, 40, 56, 0, 0, 0, 0},
    {13, 72, 0, 0, 8, 0, 56, 70, 200, 112, 120, 68, 40, 56, 0, 0, 0, 0},
    {14, 72, 0, 0, 8, 0, 56, 74, 208, 112, 120, 68, 40, 56, 0, 0, 0, 0},
    {15, 72, 0, 0, 8, 0, 56, 74, 208, 112, 120, 68, 40, 56, 0, 0, 0, 0},
    {13, 72, 0, 0, 8, 0, 56, 70, 216, 128, 136, 84, 56, 72, 16, 0, 0, 0},
    {14, 72, 0, 0, 8, 0, 56, 78, 232, 128, 136, 84, 56, 72, 16, 6, 224, 72},
}};

// The same in all of them, once `longer_header` is added.
inline constexpr uint16_t kObjectType = 8;
inline constexpr uint16_t kTypeName = 24;
inline constexpr uint16_t kTypeFlags = 168;
inline constexpr uint16_t kStringLength = 16;
inline constexpr uint16_t kStringState = 32;
inline constexpr uint16_t kBytesData = 32;
// The _io module's objects are in no header, so tests/conda checks these by what they find.
inline constexpr uint16_t kTextFileBuffer = 32;
inline constexpr uint16_t kBufferedFileRaw = 16;
inline constexpr uint16_t kRawFileDescriptor = 16;

inline constexpr uint16_t kLinesAfterName = 16;  // In a code object, from 3.11.
inline constexpr uint16_t kFirstCopy = 8;        // In the array of a code object's copies.
// From 3.12, a frame with this owner or a higher one lies on the C stack and marks a call of the interpreter's loop.
inline constexpr uint8_t kFirstEntryOwner = 3;

}  // namespace memcreep::shim
