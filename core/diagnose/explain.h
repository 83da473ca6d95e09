// Says of each finding what holds it, what is being allocated, and what to change.
#pragma once

#include "core/model/report.h"

namespace memcreep {

Diagnosis Explained(Diagnosis diagnosis, const Books& books);

}  // namespace memcreep
