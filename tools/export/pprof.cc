#include <zlib.h>

#include <cmath>
#include <new>

#include "absl/strings/str_cat.h"
#include "core/views/lots.h"
#include "tools/export/formats.h"
#include "tools/export/profile.pb.h"
#include "tools/render/terminal.h"

namespace memcreep {
namespace {

std::string Gzip(std::string bytes) {
  constexpr int kWindowBitsForGzip = 15 + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kWindowBitsForGzip, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

class ProfileWriter {
 public:
  explicit ProfileWriter(const Report& report) : report_(report), frame_locations_(report.frames.size()) {
    Text("");
    pprof::Mapping& mapping = *profile_.add_mappings();
    mapping.set_id(1);
    mapping.set_has_functions(true);
    mapping.set_has_files(true);
    mapping.set_has_lines(true);
  }

  pprof::Profile& profile() { return profile_; }

  int64_t Text(std::string_view text) {
    const auto [known, is_new] = texts_.try_emplace(Printable(text), profile_.texts_size());
    if (is_new) profile_.add_texts(known->first);
    return known->second;
  }

  void Describe(pprof::Measure& measure, std::string_view name, std::string_view unit) {
    measure.set_name(Text(name));
    measure.set_unit(Text(unit));
  }

  // `instead` is the only frame of a sample that has no stack.
  pprof::Sample& AddSample(const Stack& stack, const std::string& instead, const std::array<int64_t, 4>& values) {
    pprof::Sample& sample = *profile_.add_samples();
    for (const FrameIndex index : stack.frames) {
      const Frame& frame = report_.frames[index];
      uint64_t& location = frame_locations_[index];
      if (location == 0) location = AddLocation(frame.function, frame.file, frame.line);
      sample.add_locations(location);
    }
    if (stack.frames.empty()) sample.add_locations(AddLocation(instead, "", 0));
    for (const int64_t value : values) sample.add_values(value);
    return sample;
  }

  void Label(pprof::Sample& sample, std::string_view key, std::string_view text) {
    pprof::Label& label = *sample.add_labels();
    label.set_key(Text(key));
    label.set_text(Text(text));
  }

 private:
  uint64_t AddLocation(const std::string& name, const std::string& file, uint32_t number) {
    const auto [known, is_new] = functions_.try_emplace({Text(name), Text(file)}, profile_.functions_size() + 1);
    if (is_new) {
      pprof::Function& function = *profile_.add_functions();
      function.set_id(known->second);
      function.set_name(known->first.first);
      function.set_file(known->first.second);
    }
    pprof::Location& location = *profile_.add_locations();
    location.set_id(profile_.locations_size());
    location.set_mapping(1);
    pprof::Line& line = *location.add_lines();
    line.set_function(known->second);
    line.set_number(number);
    return location.id();
  }

  const Report& report_;
  pprof::Profile profile_;
  absl::flat_hash_map<std::string, int64_t> texts_;
  absl::flat_hash_map<std::pair<int64_t, int64_t>, uint64_t> functions_;
  std::vector<uint64_t> frame_locations_;
};

}  // namespace

std::string ExportPprof(const Report& report, const Period& period) {
  ProfileWriter writer(report);
  pprof::Profile& profile = writer.profile();
  writer.Describe(*profile.add_measures(), "alloc_objects", "count");
  writer.Describe(*profile.add_measures(), "alloc_space", "bytes");
  writer.Describe(*profile.add_measures(), "growth", "bytes");
  writer.Describe(*profile.add_measures(), "inuse_space", "bytes");
  writer.Describe(*profile.mutable_period_measure(), "space", "bytes");
  profile.set_default_measure(writer.Text("inuse_space"));
  profile.set_period(static_cast<int64_t>(report.sample_bytes));
  profile.set_started_unix_ns(report.started_unix_ns);
  profile.add_comments(writer.Text("Job: " + report.command));
  profile.add_comments(writer.Text(absl::StrCat("In use at ", period.to.name, "; growth since ", period.from.name)));

  for (const auto& [lot, bytes, change] : CompareLots(report, period.from.balance, period.to.balance)) {
    const std::string instead =
        lot.path != 0 ? report.paths[lot.path] : absl::StrCat("[", std::string(Name(lot.account)), "]");
    pprof::Sample& sample = writer.AddSample(report.stacks[lot.stack], instead, {0, 0, change, bytes});
    writer.Label(sample, "account", Name(lot.account));
    writer.Label(sample, "role", Name(lot.role));
  }
  for (const Stack& stack : report.stacks) {
    if (stack.allocated_bytes != 0)
      writer.AddSample(stack, "[no stack]", {std::llround(stack.allocated_blocks), stack.allocated_bytes, 0, 0});
  }
  return Gzip(profile.SerializeAsString());
}

}  // namespace memcreep
