#include "core/diagnose/explain.h"

#include "core/diagnose/advice.h"
#include "core/diagnose/held_by.h"

namespace memcreep {
namespace {

void Explain(Finding& finding, const Books& books) {
  finding.held_by = HoldersOf(finding, books);
  if (finding.advice.empty()) finding.advice = Advise(finding, books);
}

}  // namespace

Diagnosis Explained(Diagnosis diagnosis, const Books& books) {
  for (Finding& finding : diagnosis.findings) Explain(finding, books);
  if (diagnosis.suspect) Explain(*diagnosis.suspect, books);
  return diagnosis;
}

}  // namespace memcreep
