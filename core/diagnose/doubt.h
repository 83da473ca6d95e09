// When there is no verdict, and what would bring one.
#pragma once

#include "core/model/report.h"

namespace memcreep {

// A job that rose and was killed is never healthy, however level its floors were.
Diagnosis DoubtAfterKill(Diagnosis diagnosis, const Books& books);

// A clause that names the suspect and how much longer to run. Empty if there is a verdict.
std::string WhyInconclusive(const Books& books, const Diagnosis& diagnosis);

}  // namespace memcreep
