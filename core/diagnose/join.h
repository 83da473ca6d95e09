// Puts the verdicts on a job's parts together.
#pragma once

#include "core/model/assessment.h"

namespace memcreep {

// `part` is of a stretch of the same run, such as one stage. Growth in it is growth of the whole.
Diagnosis JoinStretch(Diagnosis whole, const Diagnosis& part);

// `other` is of another host, so the amounts add up.
Diagnosis JoinHost(Diagnosis job, const Diagnosis& other);

}  // namespace memcreep
