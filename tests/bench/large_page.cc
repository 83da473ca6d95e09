// Writes the HTML report of a made-up job of 1,000 epochs and 64 processes, whose 2,000 stacks all change in every
// epoch. large_page.py then times it in a browser.
#include <cstdio>
#include <fstream>

#include "core/base/system.h"
#include "tests/unit/core/views/large_report.h"
#include "tools/html/page.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: large_page FILE\n", stderr);
    return 2;
  }
  const memcreep::Report report = memcreep::LargeReport(1000, 2000);
  const memcreep::Duration before = memcreep::OwnCpuTime();
  const std::string page = memcreep::RenderHtml(report);
  std::printf("%.2f MB, written in %.2f CPU-seconds\n", static_cast<double>(page.size()) / 1e6,
              std::chrono::duration<double>(memcreep::OwnCpuTime() - before).count());
  return std::ofstream(argv[1]) << page << std::flush ? 0 : 1;
}
