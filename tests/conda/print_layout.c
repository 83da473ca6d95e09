/* Prints this Python's row of preload/python/python_layout.h from its headers, and checks what all versions share. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#include "text_shift.h"

#define V PY_MINOR_VERSION
#if V >= 14
#include <internal/pycore_interpframe_structs.h>
_Static_assert(FRAME_OWNED_BY_INTERPRETER == 3 && FRAME_OWNED_BY_FRAME_OBJECT == 2, "entry frames");
#elif V >= 11
#include <internal/pycore_frame.h>
_Static_assert(V == 11 || FRAME_OWNED_BY_FRAME_OBJECT + 1 == 3, "entry frames");
#endif
#define H (sizeof(PyObject) - 16)
_Static_assert(offsetof(PyObject, ob_type) == H + 8, "type");
_Static_assert(offsetof(PyTypeObject, tp_name) == H + 24 && offsetof(PyTypeObject, tp_flags) == H + 168, "types");
_Static_assert(offsetof(PyUnicodeObject, data) == sizeof(PyCompactUnicodeObject), "subclasses of str");
_Static_assert(offsetof(PyASCIIObject, length) == H + 16 && offsetof(PyASCIIObject, state) == H + 32, "strings");
#ifdef Py_GIL_DISABLED
_Static_assert(offsetof(PyCodeObject, co_linetable) == offsetof(PyCodeObject, co_name) + 16, "lines");
_Static_assert(offsetof(PyBytesObject, ob_sval) == H + 32, "bytes");
_Static_assert(offsetof(PyCodeAddressRange, opaque.computed_line) == 16 && sizeof(PyCodeAddressRange) == 40, "cursor");
#endif

#define THREAD(field) offsetof(PyThreadState, field)
#define CODE(field) offsetof(PyCodeObject, field)
#if V <= 10
#define FRAME(field) offsetof(PyFrameObject, field)
#else
#define FRAME(field) offsetof(_PyInterpreterFrame, field)
#endif
#define CFRAMES offsetof(_PyCFrame, current_frame), THREAD(cframe), offsetof(_PyCFrame, previous)

int main(void) {
  /* clang-format off */
  const size_t row[] = {
#if V <= 9
      THREAD(frame), 0, 0, FRAME(f_back), FRAME(f_code), FRAME(f_lasti), 0, 0,
#elif V == 10
      THREAD(frame), THREAD(cframe), offsetof(CFrame, previous), FRAME(f_back), FRAME(f_code), FRAME(f_lasti), 0, 0,
#elif V == 11
      CFRAMES, FRAME(previous), FRAME(f_code), FRAME(prev_instr), FRAME(is_entry), CODE(co_code_adaptive),
#elif V == 12
      CFRAMES, FRAME(previous), FRAME(f_code), FRAME(prev_instr), FRAME(owner), CODE(co_code_adaptive),
#else
      THREAD(current_frame), 0, 0, FRAME(previous), FRAME(f_executable), FRAME(instr_ptr), FRAME(owner),
      CODE(co_code_adaptive),
#endif
      CODE(co_filename), CODE(co_name), CODE(co_firstlineno), sizeof(PyASCIIObject), sizeof(PyCompactUnicodeObject),
      H, text_shift(),
#if V >= 14 && defined(Py_GIL_DISABLED)
      CODE(co_tlbc), FRAME(tlbc_index)};
  _Static_assert(offsetof(_PyCodeArray, entries) == 8, "copies");
#else
      0, 0};
#endif
  /* clang-format on */
  printf("{%d", V);
  for (size_t i = 0; i < sizeof row / sizeof *row; ++i) printf(", %zu", row[i]);
  printf("},\n");
}
