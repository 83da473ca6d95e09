#include "preload/python/lightning_loop.h"

#include "preload/os/next.h"
#include "preload/os/os.h"
#include "preload/python/python_frames.h"
#include "preload/python/python_layout.h"
#include "preload/python/python_text.h"

namespace memcreep::shim {
namespace {

struct Api {
  uintptr_t method_type;
  uintptr_t (*self_of)(uintptr_t method);
  uintptr_t (*dictionary_of)(uintptr_t object, void* context);
  uintptr_t (*item)(uintptr_t dictionary, const char* key);
  int64_t (*integer)(uintptr_t object, int* overflowed);
  void (*release)(uintptr_t object);
  void (*clear_error)();
};
constinit Api api{};

// Only instances' dictionaries are read. A property or a __getattr__ would run the job's code, or a signal's handler.
uintptr_t Follow(uintptr_t object, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (object == 0) break;
    const uintptr_t dictionary = api.dictionary_of(object, nullptr);
    if (dictionary == 0) api.clear_error();
    object = dictionary != 0 ? api.item(dictionary, name) : 0;
    api.release(dictionary);
  }
  return object;
}

// -1 if there is none.
int64_t IntegerAt(uintptr_t object, std::initializer_list<const char*> names) {
  object = Follow(object, names);
  int overflowed = 0;
  return HasType(object, "int") ? api.integer(object, &overflowed) : -1;
}

std::string_view TextOfCode(const PythonFrame& frame, uint16_t field) {
  return CharactersOf(os::Load<uintptr_t>(frame.code + field)).ascii();
}

}  // namespace

bool PrepareLightningLoop() {
  return Lookup(RTLD_DEFAULT, "PyMethod_Type", api.method_type) && Lookup(RTLD_DEFAULT, "PyMethod_Self", api.self_of) &&
         Lookup(RTLD_DEFAULT, "PyObject_GenericGetDict", api.dictionary_of) &&
         Lookup(RTLD_DEFAULT, "PyDict_GetItemString", api.item) &&
         Lookup(RTLD_DEFAULT, "PyLong_AsLongAndOverflow", api.integer) &&
         Lookup(RTLD_DEFAULT, "Py_DecRef", api.release) && Lookup(RTLD_DEFAULT, "PyErr_Clear", api.clear_error);
}

std::optional<LoopCount> ReadLightningLoop(uintptr_t object) {
  if (FieldOf<uintptr_t>(object, kObjectType) != api.method_type) return std::nullopt;
  const PythonLayout& layout = KnownPythonLayout();
  std::array<PythonFrame, 2> frames{};
  if (ReadPythonFrames(frames) < frames.size() ||
      TextOfCode(frames[0], layout.code_name) != "_call_lightning_module_hook") {
    return std::nullopt;
  }
  const std::string_view function = TextOfCode(frames[1], layout.code_name);
  const bool is_epoch = function == "on_advance_start";
  if (!is_epoch && function != "advance") return std::nullopt;
  if (!PythonFileEndsWith(frames[1], is_epoch ? "/fit_loop.py" : "/training_epoch_loop.py")) return std::nullopt;

  const uintptr_t trainer = Follow(api.self_of(object), {"_trainer"});
  uintptr_t loop = Follow(trainer, {"fit_loop"});
  if (loop == 0) loop = Follow(trainer, {"_fit_loop"});  // Before Lightning 2.
  const int64_t number = is_epoch ? IntegerAt(loop, {"epoch_progress", "current", "processed"})
                                  : IntegerAt(loop, {"epoch_loop", "_batches_that_stepped"});
  const int64_t count = is_epoch ? IntegerAt(loop, {"max_epochs"}) : IntegerAt(loop, {"epoch_loop", "max_steps"});
  if (number < 0) return std::nullopt;
  return LoopCount{is_epoch, number, std::max<int64_t>(count - 1, 0)};
}

}  // namespace memcreep::shim
