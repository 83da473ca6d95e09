// `host NAME` runs one host, and `host` lists them.
#include "tests/hosts/host.h"

namespace host {

char** arguments = nullptr;

bool IsSecondStage() { return arguments[2] != nullptr; }

void ExecSecondStage() {
  execl("/proc/self/exe", arguments[0], arguments[1], "second", nullptr);
  Failed(__FILE__, __LINE__, "exec");
}

}  // namespace host

int main(int argc, char** argv) {
  host::arguments = argv;
  for (const host::Host* entry = host::Host::first; entry != nullptr; entry = entry->next) {
    if (argc == 1) {
      puts(entry->name);
    } else if (strcmp(argv[1], entry->name) == 0) {
      entry->body();
      host::LeaveProof();
      host::SayOk();
      return 0;
    }
  }
  return argc == 1 ? 0 : 2;
}
