#include "core/heap/paths.h"

#include <catch2/catch.hpp>

namespace memcreep::heap {
namespace {

TEST_CASE("a key is stored only if it reads like a name") {
  for (const char* name : {"loss", "val_outputs", "top5", "mAP", "layer_12"}) CHECK(ReadsLikeName(name));
  for (const char* data : {"", "hf_Zq81XkP0aaTy7", "ada@example.org", "a3f9c2e71b", "patient_10442", "two words",
                           "/data/img.png", "correcthorsebatterystaple", "AKIAIOSFODNN", "7"})
    CHECK_FALSE(ReadsLikeName(data));
}

}  // namespace
}  // namespace memcreep::heap
