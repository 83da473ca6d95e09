/* Prints this Python's row of core/heap/layout.h from its headers, and checks what the reader takes to be the same in
 * all versions. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <structmember.h>

#include "text_shift.h"

#define V PY_MINOR_VERSION
#if V >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif
#if V >= 14
#include <internal/pycore_interpframe_structs.h>
#endif
#ifdef Py_GIL_DISABLED
#include <internal/pycore_object.h>
#endif

#define H (sizeof(PyObject) - 16)
#define AT(type, field, offset) _Static_assert(offsetof(type, field) == (offset), #field)
AT(PyVarObject, ob_size, H + 16);
AT(PyTypeObject, tp_name, H + 24);
AT(PyTypeObject, tp_basicsize, H + 32);
AT(PyTypeObject, tp_itemsize, H + 40);
AT(PyTypeObject, tp_flags, H + 168);
AT(PyTypeObject, tp_weaklistoffset, H + 208);
AT(PyTypeObject, tp_iter, H + 216);
AT(PyTypeObject, tp_iternext, H + 224);
AT(PyTypeObject, tp_members, H + 240);
AT(PyTypeObject, tp_base, H + 256);
AT(PyTypeObject, tp_dict, H + 264);
AT(PyTypeObject, tp_dictoffset, H + 288);
AT(PyMemberDef, type, 8);
AT(PyMemberDef, offset, 16);
AT(PyListObject, ob_item, H + 24);
AT(PyDictObject, ma_used, H + 16);
AT(PyDictObject, ma_keys, H + 32);
AT(PyDictObject, ma_values, H + 40);
AT(PySetObject, used, H + 24);
AT(PySetObject, mask, H + 32);
AT(PySetObject, table, H + 40);
AT(PyCellObject, ob_ref, H + 16);
AT(PyFunctionObject, func_kwdefaults, offsetof(PyFunctionObject, func_defaults) + 8);
AT(PyThreadState, prev, 0);
AT(PyThreadState, next, 8);
AT(PyThreadState, interp, 16);
_Static_assert(sizeof(PyMemberDef) == 40 && T_OBJECT == 6 && T_OBJECT_EX == 16, "members");
_Static_assert(sizeof(PyListObject) == H + 40 && sizeof(PyDictObject) == H + 48, "containers");
_Static_assert(sizeof(PySetObject) == H + 200, "containers");
_Static_assert(Py_TPFLAGS_HEAPTYPE == 1 << 9 && Py_TPFLAGS_READY == 1 << 12 && Py_TPFLAGS_HAVE_GC == 1 << 14, "flags");
_Static_assert(Py_TPFLAGS_TYPE_SUBCLASS == 1UL << 31, "flags");
#if V >= 11
AT(PyDictKeysObject, dk_log2_index_bytes, 9);
AT(PyDictKeysObject, dk_kind, 10);
AT(PyDictKeysObject, dk_nentries, 24);
AT(PyDictKeysObject, dk_indices, 32);
AT(PyFrameObject, f_frame, H + 24);
_Static_assert(Py_TPFLAGS_MANAGED_DICT == 1 << 4 && FRAME_SUSPENDED < FRAME_EXECUTING &&
                   FRAME_EXECUTING < FRAME_CLEARED,
               "3.11");
#endif
#if V >= 13
AT(PyDictValues, capacity, 0);
AT(PyDictValues, valid, 3);
AT(PyDictValues, values, 8);
_Static_assert(Py_TPFLAGS_INLINE_VALUES == 1 << 2, "3.13");
#endif
#ifdef Py_GIL_DISABLED
AT(PyObject, ob_gc_bits, 11);
AT(PyObject, ob_ref_local, 12);
AT(PyObject, ob_ref_shared, 16);
_Static_assert(_Py_REF_SHARED_SHIFT == 2 && _PyGC_BITS_TRACKED == 1 && MANAGED_DICT_OFFSET == -8, "free-threaded");
#endif
#if V <= 10
#define FRAME_EXECUTING 0
#endif

#define THREAD(field) offsetof(PyThreadState, field)
#define CODE(field) offsetof(PyCodeObject, field)
#define FUNCTION(field) offsetof(PyFunctionObject, field)
#define GENERATOR(field) offsetof(PyGenObject, field)
#if V <= 10
#define FRAME(field) offsetof(PyFrameObject, field)
#else
#define FRAME(field) offsetof(_PyInterpreterFrame, field)
#endif

int main(void) {
  /* clang-format off */
  const size_t row[] = {
#if V <= 10
      THREAD(frame), 0, FRAME(f_back), FRAME(f_code), FRAME(f_globals), FRAME(f_localsplus),
#elif V <= 12
      THREAD(cframe), offsetof(_PyCFrame, current_frame), FRAME(previous), FRAME(f_code), FRAME(f_globals),
      FRAME(localsplus),
#else
      THREAD(current_frame), 0, FRAME(previous), FRAME(f_executable), FRAME(f_globals), FRAME(localsplus),
#endif
#if V <= 9
      FRAME(f_stacktop),
#elif V == 10
      FRAME(f_stackdepth),
#elif V <= 13
      FRAME(stacktop),
#else
      FRAME(stackpointer),
#endif
#if V <= 10
      GENERATOR(gi_frame), 0, CODE(co_varnames), CODE(co_cellvars), CODE(co_freevars),
#else
      GENERATOR(gi_iframe), GENERATOR(gi_frame_state), CODE(co_localsplusnames), 0, 0,
#endif
      CODE(co_stacksize), CODE(co_filename), CODE(co_name), FUNCTION(func_code), FUNCTION(func_defaults),
      FUNCTION(func_closure), offsetof(PyHeapTypeObject, ht_cached_keys), offsetof(PyTupleObject, ob_item),
      sizeof(PyASCIIObject), sizeof(PyCompactUnicodeObject), FRAME_EXECUTING, H, text_shift()};
  /* clang-format on */
  printf("{%d", V);
  for (size_t i = 0; i < sizeof row / sizeof *row; ++i) printf(", %zu", row[i]);
  printf("},\n");
}
