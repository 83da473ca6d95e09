#include "core/diagnose/explain.h"

#include "core/diagnose/advice.h"
#include "core/diagnose/held_by.h"
#include "core/diagnose/library_site.h"

namespace memcreep {
namespace {

void Explain(Finding& finding, const Books& books) {
  finding.library_site = LibrarySiteOf(books.stacks[finding.stack], books);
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
