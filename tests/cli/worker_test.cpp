// The parts of a worker's supervision. tests/python/test_workers.py tests them through the command.
#include <gmock/gmock.h>

#include "fuzz/bounded_text.h"
#include "fuzz/protocol.h"
#include "harness/backends/gpu_presence.h"
#include "support/captured_output.h"
#include "support/child_process.h"
#include "support/text.h"
#include "support/text_file.h"
#include "tests/support/files.h"

namespace kvassay::testing {
namespace {

using namespace ::testing;

std::string digest_of(std::string_view text) {
  constexpr size_t kChunk = 4096;
  support::OutputDigest digest;
  for (size_t at = 0; at < text.size(); at += kChunk) digest.append(text.substr(at, kChunk));
  return digest.text();
}

TEST(OutputDigest, KeepsAReportWhereverItLies) {
  const std::string report = "ERROR: AddressSanitizer: SEGV" + std::string(4000, '#');
  // Each of these is near a place where the digest cuts its text.
  for (const size_t kibibytes : {0, 63, 64, 128, 132, 264, 900}) {
    for (const size_t early : {0, 1, 10, 40}) {
      std::string text = "first" + std::string(2 << 20, '.') + "last";
      text.insert(std::max(kibibytes << 10, size_t{100}) - early, report);
      const std::string kept = digest_of(text);
      EXPECT_TRUE(kept.starts_with("first") && kept.ends_with("last"));
      EXPECT_NE(kept.find(report), std::string::npos) << kibibytes << " KiB - " << early;
      EXPECT_LT(kept.size(), 512 << 10);
    }
  }
}

TEST(OutputDigest, StaysSmallWhenEverythingLooksLikeAReport) {
  std::string text;
  while (text.size() < (8 << 20)) text += "runtime error: again\n";
  EXPECT_LT(digest_of(text).size(), 512 << 10);
}

TEST(Protocol, BoundsAWorkersWordsAndNotItsData) {
  std::string text;
  while (text.size() < (1 << 20)) text += "€";
  const auto reply = fuzz::decode<fuzz::Reply>(
      encode(fuzz::Reply{.verdict = {.fault = {text, text}}, .unreadable = text, .text = text}));
  EXPECT_TRUE(reply.text == text);
  for (const std::string& each :
       {reply.verdict.fault.what, reply.verdict.fault.details, reply.unreadable}) {
    EXPECT_LT(each.size(), 9000);
    EXPECT_TRUE(support::printable(each) == each);
  }
}

TEST(BoundedText, KeepsItsCountWhenItIsCutAgain) {
  const std::string once = fuzz::bounded_text(std::string(1'008'000, 'x'));
  EXPECT_THAT(once, HasSubstr("[1000000 bytes are left out here]"));
  EXPECT_EQ(fuzz::bounded_text(once), once);
}

TEST(ShellQuoted, GivesEveryByteBackInAnyShell) {
  std::string word = "é$(x)'\xe9'%s\\\t";
  for (int byte = 255; byte > 0; --byte) word += static_cast<char>(byte);
  const std::string quoted = support::shell_quoted(word);
  EXPECT_EQ(support::printable(quoted), quoted);
  for (const char* shell : {"sh", "bash"}) {
    support::ChildProcess process({shell, "-c", "printf %s " + quoted});
    EXPECT_EQ(process.finish(), 0);
    EXPECT_EQ(process.output(), word);
  }
}

class GpuPresence : public Test {
 protected:
  void add(const std::filesystem::path& file, std::string_view text = "") const {
    std::filesystem::create_directories(root_.path() / file.parent_path());
    root_.write(file.string(), text);
  }
  bool has_gpu(const char* visible_devices, bool has_driver) const {
    return harness::find_sign_of_gpu(visible_devices, has_driver, root_.path()).has_value();
  }

 private:
  TempFolder root_;
};

TEST_F(GpuPresence, ADeviceFileShowsAGpuUnlessTheUserHasHiddenIt) {
  add("dev/nvidiactl");
  EXPECT_FALSE(has_gpu(nullptr, true));
  add("dev/nvidia3");
  for (const char* visible : {static_cast<const char*>(nullptr), "0", "GPU-1f"})
    EXPECT_TRUE(has_gpu(visible, true));
  for (const char* hidden : {"", "-1", "NoDevFiles"}) EXPECT_FALSE(has_gpu(hidden, true));
}

TEST_F(GpuPresence, ACardShowsAGpuWhoseKernelModuleIsMissing) {
  add("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n");
  add("sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n");
  EXPECT_TRUE(has_gpu(nullptr, true));
  // These two are containers that were given none of their host's GPUs.
  EXPECT_FALSE(has_gpu(nullptr, false));
  add("proc/driver/nvidia/version");
  EXPECT_FALSE(has_gpu(nullptr, true));
}

}  // namespace
}  // namespace kvassay::testing
