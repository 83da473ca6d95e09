#include "core/kernel/proc.h"

#include <sys/sysmacros.h>

#include <catch2/catch.hpp>
#include <fstream>

#include "core/kernel/address_space.h"

namespace proc = memcreep::proc;

namespace {

// A directory that stands for /proc/PID.
class ProcessFixture {
 public:
  ProcessFixture() { std::filesystem::create_directory(path_); }
  ~ProcessFixture() { std::filesystem::remove_all(path_); }

  void Write(const char* name, std::string_view content) const { std::ofstream(path_ / name) << content; }
  memcreep::AddressSpace Read() const { return {memcreep::RealKernel(), path_}; }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() / ("proc-fixture-" + std::to_string(getpid()));
};

constexpr std::string_view kHalfResident =
    "00010000-00090000 rw-p 00000000 00:00 0 \nRss: 192 kB\nAnonymous: 192 kB\nSwap: 64 kB\n";

}  // namespace

TEST_CASE("a process's name may hold spaces and brackets") {
  const auto stat =
      proc::ParseStat("42 (a) Z 9 (b) S 7 42 42 0 -1 4194368 1 0 0 0 0 0 0 0 20 0 3 0 5555 1 1\n").value();
  CHECK(std::tuple(stat.ended, stat.forked, stat.parent, stat.start_ticks) == std::tuple(false, true, 7U, 5555U));
}

TEST_CASE("a zombie has ended, unless its other threads live on") {
  const auto with_threads = [](const std::string& count) {
    return proc::ParseStat("1 (x) Z 7 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 " + count + " 0 5").value().ended;
  };
  CHECK(with_threads("1"));
  CHECK_FALSE(with_threads("4"));
}

TEST_CASE("a process that vanishes gives nothing, not zeroes") {
  CHECK_FALSE(proc::ParseStat(""));
  CHECK_FALSE(proc::ParseStat("42 (python) S 7 42"));
  CHECK_FALSE(proc::ParseStatus("Name:\tVmRSS: 5\nState:\tZ (zombie)\nThreads:\t1\n"));
  const ProcessFixture gone;
  const memcreep::AddressSpace space = gone.Read();
  CHECK(space.areas().empty());
  CHECK(space.error() == ENOENT);
}

TEST_CASE("status is read with or without the fields of newer kernels") {
  const auto now = proc::ParseStatus(
                       "VmHWM:\t 90 kB\nVmRSS:\t 60 kB\nRssAnon:\t 10 kB\nRssFile:\t 20 kB\nRssShmem:\t 30 "
                       "kB\nVmPTE:\t 4 kB\nVmSwap:\t 5 kB\n")
                       .value();
  CHECK(std::tuple(now.anon_kib, now.file_kib, now.shmem_kib, now.swap_kib, now.page_tables_kib) ==
        std::tuple(10U, 20U, 30U, 5U, 4U));
  CHECK(proc::ParseStatus("VmRSS:\t 60 kB\n").value().anon_kib == 60);
}

TEST_CASE("smaps gives each area's anonymous share, with or without Pss_Dirty") {
  const std::string text =
      "00400000-00500000 rw-p 00001000 fe:01 77    /data/my file (deleted)\nRss: 400 kB\nPss: 200 kB\nAnonymous: 100 "
      "kB\n"
      "00500000-00600000 rw-p 00000000 fe:01 77    /lib.so\nRss: 400 kB\nPss: 200 kB\nPss_Dirty: 90 kB\nAnonymous: 100 "
      "kB\n"
      "00600000-00700000 rw-s 00000000 00:01 5\nRss: 8 kB\nSwapPss: 3 kB\nVmFlags: rd wr nr\n00700000-0080";
  const std::vector<proc::Area> areas = proc::ParseSmaps(text);
  REQUIRE(areas.size() >= 3);
  CHECK(std::tuple(areas[0].name, areas[0].device, areas[0].inode) ==
        std::tuple("/data/my file (deleted)", makedev(0xfe, 1), 77U));
  CHECK(areas[0].anon_pss() == 50 * 1024);
  CHECK(areas[1].anon_pss() == 90 * 1024);
  CHECK(std::tuple(areas[2].shared, areas[2].no_reserve, areas[2].swap_pss) == std::tuple(true, true, 3 * 1024U));
}

TEST_CASE("an area that grew while smaps was read counts once") {
  const auto areas = proc::ParseSmaps("1000-2000 rw-p 0 00:00 0\nRss: 4 kB\n1000-3000 rw-p 0 00:00 0\nRss: 8 kB\n");
  REQUIRE(areas.size() == 1);
  CHECK(areas[0].rss == 8192);
}

TEST_CASE("pagemap says which half is resident, and without it the area's share stands in") {
  const ProcessFixture process;
  process.Write("smaps", kHalfResident);
  CHECK(process.Read().Resident({0x10000, 0x50000}) == 128 << 10);

  std::vector<uint64_t> entries(0x90);
  std::fill_n(entries.begin() + 0x10, 48, uint64_t{1} << 63 | uint64_t{1} << 56);
  std::fill_n(entries.begin() + 0x40, 16, uint64_t{1} << 62);
  process.Write("pagemap", {reinterpret_cast<const char*>(entries.data()), entries.size() * 8});
  const memcreep::AddressSpace space = process.Read();
  CHECK(space.Resident({0x10000, 0x50000}) == 256 << 10);
  CHECK(space.Resident({0x50000, 0x90000}) == 0);
  CHECK(space.pages().Count(0x10800, 0x90000).value().exclusive == (192 << 10) - 0x800);
}

TEST_CASE("glibc's pools are the heap and the aligned arenas, not any other mapping") {
  const ProcessFixture process;
  process.Write(
      "smaps",
      "01000000-01100000 rw-p 0 00:00 0 [heap]\n04000000-04100000 rw-p 0 00:00 0\n04100000-08000000 ---p 0 00:00 0\n"
      "0c000000-10000000 rw-p 0 00:00 0\nVmFlags: nr\n14000000-18000000 rw-p 0 00:00 0\n");
  std::vector<uint64_t> begins;
  for (const auto& pool : process.Read().GlibcPools()) begins.push_back(pool.begin);
  CHECK(begins == std::vector<uint64_t>{0x1000000, 0x4000000, 0xc000000});
}

TEST_CASE("mount points are unescaped, and lists of CPUs are counted") {
  const auto mounts = proc::ParseMountInfo("36 35 0:22 /a /my\\040shm rw shared:1 master:2 - tmpfs none rw,size=64k\n");
  CHECK(std::tuple(mounts.at(0).point, mounts[0].type, mounts[0].device) ==
        std::tuple("/my shm", "tmpfs", makedev(0, 22)));
  CHECK(proc::CountCpuList("\t0-3,8,10-11") == 7);
}
