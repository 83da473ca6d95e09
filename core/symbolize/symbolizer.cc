#include "core/symbolize/symbolizer.h"

#include <sys/stat.h>

#include "absl/strings/str_split.h"
#include "core/base/system.h"
#include "core/symbolize/code_origin.h"
#include "core/symbolize/elf_module.h"

namespace memcreep {
namespace {

constexpr size_t kMaxSourceBytes = 4 << 20;
constexpr size_t kMaxLineBytes = 240;
constexpr uint32_t kContextLines = 2;

bool IsUnchanged(const std::filesystem::path& path, int64_t since_ns) {
  struct stat file {};
  return stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode) &&
         file.st_mtim.tv_sec * kSecond + file.st_mtim.tv_nsec <= since_ns;
}

class Sources {
 public:
  void Quote(const SymbolRequest& request, Location& location) {
    if (location.line() == 0 || IsInstalledCode(location.file())) return;
    const std::filesystem::path path = std::filesystem::path(request.directory) / location.file();
    if (!IsUnchanged(path, request.unchanged_since_ns)) return;
    const auto [entry, is_new] = lines_.try_emplace(path.string());
    std::vector<std::string>& lines = entry->second;
    if (is_new) lines = absl::StrSplit(ReadFile(path, kMaxSourceBytes).value_or(""), '\n');
    if (location.line() > lines.size()) return;
    const uint32_t first = location.line() - std::min(location.line() - 1, kContextLines);
    location.set_first_source_line(first);
    for (size_t line = first; line <= std::min<size_t>(location.line() + kContextLines, lines.size()); ++line) {
      location.add_source(std::string(absl::StripTrailingAsciiWhitespace(lines[line - 1]).substr(0, kMaxLineBytes)));
    }
  }

 private:
  absl::flat_hash_map<std::string, std::vector<std::string>> lines_;
};

}  // namespace

std::vector<journal::Symbol> Symbolize(std::span<const SymbolRequest> requests) {
  std::vector<journal::Symbol> symbols(requests.size());
  absl::flat_hash_map<std::pair<std::string, std::string>, std::vector<size_t>> by_module;
  for (size_t i = 0; i < requests.size(); ++i) {
    const SymbolRequest& request = requests[i];
    symbols[i].set_frame(request.frame.id());
    if (!request.frame.is_python()) {
      by_module[{request.place, request.name}].push_back(i);
    } else if (!IsInstalledCode(request.place)) {
      Location& location = *symbols[i].add_locations();
      location.set_file(request.place);
      location.set_line(request.frame.where());
    }
  }
  for (auto& [module, indices] : by_module) {
    const auto& [path, build_id] = module;
    if (!IsUnchanged(path, build_id.empty() ? requests[indices[0]].unchanged_since_ns : INT64_MAX)) continue;
    std::ranges::sort(indices, {}, [&](size_t i) { return requests[i].frame.where(); });
    std::vector<uint64_t> addresses;
    for (const size_t i : indices) addresses.push_back(requests[i].frame.where());
    std::vector<std::vector<Location>> found = LocateInModule(path, build_id, addresses);
    for (size_t k = 0; k < found.size(); ++k)
      symbols[indices[k]].mutable_locations()->Add(found[k].begin(), found[k].end());
  }
  Sources sources;
  for (size_t i = 0; i < requests.size(); ++i) {
    for (Location& location : *symbols[i].mutable_locations()) sources.Quote(requests[i], location);
  }
  return symbols;
}

void SymbolizeMissing(Recording& recording) {
  std::string directory;
  int64_t started_ns = 0;
  for (const auto& [key, host] : recording.hosts) {
    const journal::Process* first = nullptr;
    for (const auto& [id, process] : host.processes) {
      if (!process.directory().empty() && (first == nullptr || process.started_ns() < first->started_ns()))
        first = &process;
    }
    if (first != nullptr) directory = first->directory();
    started_ns = std::max(started_ns, host.host.wall_ns());
  }
  std::vector<SymbolRequest> requests;
  for (const auto& [id, frame] : recording.frames) {
    if (recording.symbols.contains(id)) continue;
    requests.push_back({frame, recording.Text(frame.place()), recording.Text(frame.name()), directory, started_ns});
  }
  for (journal::Symbol& symbol : Symbolize(requests)) {
    const uint64_t frame = symbol.frame();
    recording.symbols[frame] = std::move(symbol);
  }
}

}  // namespace memcreep
