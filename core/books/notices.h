// What could not be seen, or was degraded.
#pragma once

#include "core/books/story.h"

namespace memcreep {

struct Notices {
  std::vector<std::string> texts;
  bool is_partial = false;  // Part of the run was not recorded, or its blocks were not sampled.

  void AddOnce(std::string text);
};

Notices NoticesOf(const Story& story, const Course& course);
std::optional<std::string> NoticeOfChangedFiles(const Catalog& catalog);

}  // namespace memcreep
