#include <catch2/catch.hpp>

#include "core/books/stack_catalog.h"
#include "core/diagnose/growth.h"

using namespace memcreep;  // NOLINT(google-build-using-namespace)

namespace {

// Eight floors of a main process, built from series in MiB. Each series has a line of its own.
class Floors {
 public:
  Floors() {
    report_.groups.emplace_back();
    report_.paths.emplace_back();
    for (int number = 1; number <= 8; ++number) {
      report_.epochs.push_back(
          {.number = number, .floor = Balance{.seconds = 2.0 * number, .is_measured = true, .groups = {{}}}});
    }
  }

  // Applies to the series that follow.
  Floors& Sampling(uint64_t period, float block_bytes) {
    report_.sample_bytes = period;
    block_bytes_ = block_bytes;
    return *this;
  }

  Floors& With(Account account, const std::function<double(double)>& mib, const std::string& library = "") {
    const auto site = static_cast<FrameIndex>(report_.frames.size() + 1);
    report_.frames.push_back({.is_python = true, .file = library});
    report_.frames.push_back({.is_python = true, .is_own = true, .function = "profiler", .file = "/matplotlib/job.py"});
    report_.stacks.push_back({{site - 1, site}, site});
    for (Epoch& epoch : report_.epochs) {
      const auto bytes = static_cast<int64_t>(mib(static_cast<double>(epoch.number)) * kMiB);
      epoch.floor->accounts[account] += bytes;
      epoch.floor->groups[0].accounts[account] += bytes;
      if (!IsHeldBySites(account)) continue;
      epoch.floor->shares.push_back({bytes, static_cast<float>(bytes) / block_bytes_,
                                     static_cast<StackIndex>(report_.stacks.size() - 1), 0, 0, account});
    }
    return *this;
  }

  Floors& WalkedUntil(int last) {
    for (Epoch& epoch : report_.epochs) epoch.floor->is_measured = epoch.number <= last;
    return *this;
  }

  Diagnosis Judge() const { return DiagnoseGrowth(Scope(report_, report_.epochs, EpochSource::kLog, std::nullopt)); }

 private:
  Report report_;
  float block_bytes_ = kMiB;
};

std::vector<Cause> CausesOf(const Diagnosis& diagnosis) {
  std::vector<Cause> causes;
  std::ranges::transform(diagnosis.findings, std::back_inserter(causes), &Finding::cause);
  return causes;
}

std::function<double(double)> Rising(double rate, double from = 0) {
  return [=](double epoch) { return from + rate * epoch; };
}
double Swinging(double epoch) { return static_cast<int>(epoch) % 2 * 200; }

}  // namespace

TEST_CASE("a site's growth is found though the total is too noisy to show it") {
  const Diagnosis diagnosis =
      Floors().With(Account::kHeap, Swinging).With(Account::kPythonObjects, Rising(0.75)).Judge();
  CHECK(diagnosis.verdict == Verdict::kGrowing);
  REQUIRE(CausesOf(diagnosis) == std::vector{Cause::kPythonObjects});
  CHECK(diagnosis.findings[0].growth.bytes_per_epoch.value() == Approx(0.75 * kMiB));
  CHECK(diagnosis.findings[0].growth.bytes_per_second.value() == Approx(0.375 * kMiB));
}

TEST_CASE("a few lucky samples do not take a site over the threshold, unless the kernel's total agrees") {
  const auto judge = [](uint64_t period, float block_bytes, const std::function<double(double)>& slack) {
    Floors floors;
    floors.Sampling(period, block_bytes).With(Account::kHeap, Rising(0.7)).With(Account::kAllocatorSlack, slack);
    return floors.Judge().verdict;
  };
  const auto overestimate = Rising(-0.4, 10);
  CHECK(judge(512 << 10, 1000, overestimate) == Verdict::kHealthy);
  CHECK(judge(512 << 10, 1000, Swinging) == Verdict::kHealthy);
  CHECK(judge(512 << 10, 1000, Rising(0)) == Verdict::kGrowing);
  CHECK(judge(64 << 10, 1000, Swinging) == Verdict::kGrowing);
  CHECK(judge(512 << 10, 2 << 20, Swinging) == Verdict::kGrowing);
}

TEST_CASE("a site that grows only as another shrinks is no leak") {
  const Diagnosis diagnosis = Floors().With(Account::kHeap, Rising(10)).With(Account::kHeap, Rising(-10, 100)).Judge();
  CHECK(diagnosis.verdict == Verdict::kHealthy);
  CHECK(diagnosis.findings.empty());
}

TEST_CASE("copying that is carried forward for lack of page walks is no plateau") {
  const auto until = [](double last) { return [=](double epoch) { return 6 * std::min(epoch, last); }; };
  CHECK(Floors().With(Account::kCopied, until(6)).WalkedUntil(6).Judge().verdict == Verdict::kGrowing);
  for (const int walked : {2, 4, 5}) {
    const Diagnosis unseen = Floors().With(Account::kCopied, until(walked)).WalkedUntil(walked).Judge();
    CHECK(unseen.verdict == Verdict::kInconclusive);
    CHECK(unseen.findings.empty());
  }
  CHECK(CausesOf(Floors().With(Account::kCopied, until(5)).Judge()) == std::vector{Cause::kPlateau});
  CHECK(Floors().With(Account::kCopied, until(2)).WalkedUntil(4).Judge().verdict == Verdict::kHealthy);
  CHECK(Floors().With(Account::kCopied, until(4)).With(Account::kHeap, Rising(3)).WalkedUntil(4).Judge().verdict ==
        Verdict::kGrowing);
}

TEST_CASE("growth under both thresholds is healthy") {
  CHECK(Floors().With(Account::kHeap, Rising(0.45)).With(Account::kAllocatorSlack, Rising(0.45)).Judge().verdict ==
        Verdict::kHealthy);
}

TEST_CASE("many lines that each grow a little still make the job grow") {
  Floors floors;
  for (int i = 0; i < 10; ++i) floors.With(Account::kHeap, Rising(0.3));
  CHECK(CausesOf(floors.Judge()) == std::vector{Cause::kHeapLeak});
}

TEST_CASE("page cache and the shim's own pages never make a job grow") {
  CHECK(Floors().With(Account::kFileCache, Rising(500)).With(Account::kMemcreep, Rising(2)).Judge().verdict ==
        Verdict::kHealthy);
}

TEST_CASE("a leak comes before the fragmentation that it causes, but a few pins do not") {
  const Diagnosis mixture =
      Floors().With(Account::kHeap, Rising(15)).With(Account::kAllocatorSlack, Rising(27)).Judge();
  REQUIRE(CausesOf(mixture) == std::vector{Cause::kHeapLeak, Cause::kFragmentation});
  CHECK_THAT(mixture.findings[1].evidence, Catch::Contains("2.8 times"));
  CHECK(CausesOf(Floors().With(Account::kHeap, Rising(1)).With(Account::kAllocatorSlack, Rising(27)).Judge()) ==
        std::vector{Cause::kFragmentation, Cause::kHeapLeak});
}

TEST_CASE("slack that ratchets up a little is a heap settling, but steady or large slack is fragmentation") {
  const auto judge = [](double scale, const std::vector<double>& slack) {
    const auto series = [&](double epoch) { return scale * slack.at(static_cast<size_t>(epoch) - 1); };
    return Floors().With(Account::kHeap, Rising(0, 300)).With(Account::kAllocatorSlack, series).Judge();
  };
  const std::vector<double> ratchet = {10, 12, 12, 14, 14, 15, 17, 19};
  CHECK(judge(1, ratchet).verdict == Verdict::kHealthy);
  CHECK(judge(1, ratchet).is_settling);
  CHECK(CausesOf(judge(30, ratchet)) == std::vector{Cause::kFragmentation});
  CHECK(CausesOf(judge(1, {10, 12, 14, 17, 19, 21, 23, 25})) == std::vector{Cause::kFragmentation});
}

TEST_CASE("advice follows the library's frames, never the names in the user's code") {
  const auto advice = [](const std::string& library) {
    return Floors().With(Account::kHeap, Rising(5), library).Judge().findings.at(0).advice;
  };
  CHECK_THAT(advice("/site-packages/matplotlib/figure.py"), Catch::Contains("plt.close"));
  CHECK_THAT(advice("/site-packages/torch/autograd/profiler.py"), Catch::Contains("profiler is on"));
  CHECK_THAT(advice("/site-packages/other.py"),
             Catch::StartsWith("Find what keeps") && Catch::Contains("something else may be holding it"));
}

TEST_CASE("the site is the user's line, else Python's, else the first outside the allocators") {
  const std::vector<Frame> frames = {{.function = "operator new(unsigned long)", .module = "/lib/libstdc++.so.6"},
                                     {.function = "decode", .module = "/lib/libjpeg.so"},
                                     {.is_python = true},
                                     {.is_python = true, .is_own = true}};
  CHECK(SiteOf({0, 1, 2, 3}, frames) == 3U);
  CHECK(SiteOf({0, 1, 2}, frames) == 2U);
  CHECK(SiteOf({0, 1}, frames) == 1U);
  CHECK_FALSE(SiteOf({0}, frames));
}
