#include <algorithm>

#include "base/test_support.h"
#include "cli/host/doctor_checks.h"

namespace airlock::cli {
namespace {

using enum Finding::Verdict;

// A host on which all is well, until a test spoils it.
struct Doctor : ::testing::Test {
  Doctor() {
    put("proc/sys/kernel/osrelease", "5.12-rc1\n");
    put("proc/cpuinfo", "flags\t: fpu vmx sse\n");
    put("proc/swaps", "Filename Type Size Used Priority\n");
    put("dev/kvm", "");
    put("dev/net/tun", "");
    put("sys/fs/cgroup/cgroup.controllers", "cpu memory pids\n");
    put("sys/devices/system/cpu/smt/active", "0\n");
    put("sys/devices/system/cpu/vulnerabilities/mds", "Not affected\n");
    put("sys/kernel/mm/ksm/run", "0\n");
  }

  void put(const Path& file, std::string_view text) const {
    must(make_directories((root / file).parent_path()));
    must(replace_file(root / file, text, 0600));
  }

  Finding finding(std::string_view check) const {
    auto all = check_requirements(root.path(), root.path());
    std::ranges::move(check_guidance(root.path()), std::back_inserter(all));
    std::erase_if(all, [&](const Finding& other) { return other.check != check; });
    return all.at(0);
  }

  TempDir root;
};

TEST_F(Doctor, EachFaultIsFoundAndHasAFix) {
  struct Fault {
    const char* check;
    const char* file;
    const char* content;  // Null removes the file.
    Finding::Verdict verdict;
    const char* fix;
  };
  for (const Fault& fault : std::initializer_list<Fault>{
           {"kernel", "proc/sys/kernel/osrelease", "5.11.9\n", kError, "5.12"},
           {"tun", "dev/net/tun", nullptr, kError, "modprobe tun"},
           {"kvm", "proc/cpuinfo", "flags\t: fpu sse\n", kWarning, "virtualization"},
           {"cgroups", "sys/fs/cgroup/cgroup.controllers", "cpu pids\n", kError, "cgroup_disable"},
           {"cgroup-version", "sys/fs/cgroup/cgroup.controllers", nullptr, kWarning, "unified"},
           {"smt", "sys/devices/system/cpu/smt/active", "1\n", kWarning, "nosmt"},
           {"ksm", "sys/kernel/mm/ksm/run", "1\n", kWarning, "ksm/run"},
           {"swap", "proc/swaps", "Filename\n/swap file 1 0 -2\n", kWarning, "swapoff"},
           {"mitigations", "sys/devices/system/cpu/vulnerabilities/mds", "Vulnerable\n", kWarning,
            "microcode"}}) {
    SCOPED_TRACE(fault.check);
    EXPECT_EQ(finding(fault.check).verdict, kOk);
    fault.content == nullptr ? must(remove_tree(root / fault.file)) : put(fault.file, fault.content);
    EXPECT_EQ(finding(fault.check).verdict, fault.verdict);
    EXPECT_THAT(finding(fault.check).fix, ::testing::HasSubstr(fault.fix));
  }
}

TEST(Tproxy, ItsLackIsAWarningThatNamesTheModule) {
  EXPECT_EQ(judge_tproxy({}).verdict, kOk);
  const Finding finding = judge_tproxy(fail(Code::kUnsupported, "No such file"));
  EXPECT_EQ(finding.verdict, kWarning);
  EXPECT_THAT(finding.fix, ::testing::HasSubstr("modprobe nft_tproxy"));
}

}  // namespace
}  // namespace airlock::cli
