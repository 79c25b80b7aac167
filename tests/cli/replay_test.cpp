#include <gmock/gmock.h>

#include "tests/support/command.h"
#include "tests/support/gpu.h"

namespace kvassay::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;

void expect_corpus_passes(const std::string& backend) {
  const Finished run = kvassay({"replay", "--backend", backend, "--every-variant"});
  EXPECT_EQ(run.status, 0) << run.out << run.err;
  EXPECT_THAT(run.out, HasSubstr(" cases on " + backend));
  // A small GPU cannot hold the cases with far offsets.
  const std::string skipped =
      run.out.find("the GPU cannot allocate") == std::string::npos ? "0" : "[0-9]+";
  EXPECT_THAT(run.last_line(), MatchesRegex("[0-9]{3,} passed, 0 failed, " + skipped + " skipped"));
}

TEST(Corpus, PassesOnTheReference) { expect_corpus_passes("reference"); }
TEST(Corpus, PassesOnTheEmulator) { expect_corpus_passes("emulator"); }

TEST(Corpus, PassesOnAGpu) {
  if (const auto reason = reason_to_skip_gpu_test()) GTEST_SKIP() << *reason;
  expect_corpus_passes("cuda");
}

class Replay : public ::testing::Test {
 protected:
  static Finished replay(const std::string& path) {
    return kvassay({"replay", "--backend", "emulator", path});
  }

  const TempFolder folder;
};

TEST_F(Replay, ShowsTheCellThatDiffersAndGoesOn) {
  folder.write("a.json", replaced(kScatterCase, "[1, 2, 7, -7]", "[1, 2, 8, -7]"));
  folder.write("deeper/b.JSON", kScatterCase);
  folder.write("._a.json", "resource fork");
  folder.write("notes.txt", "not a case");
  const Finished run = replay(folder.path());
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.out, HasSubstr("FAIL " + folder / "a.json"));
  EXPECT_THAT(run.out, HasSubstr("pool_out[row=1, column=0]"));
  EXPECT_EQ(run.last_line(), "1 passed, 1 failed, 0 skipped");
}

TEST_F(Replay, NamesTheFileTheKeyAndTheCauseAndGoesOn) {
  const std::string broken = folder.write("a.json", replaced(kScatterCase, "[7, 1, 2, 3]", "[7]"));
  folder.write("b.json", kScatterCase);
  const Finished run = replay(folder.path());
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err,
              HasSubstr(broken + ": args.flat_in.data: has 1 values, but the shape needs 4"));
  EXPECT_EQ(run.last_line(), "1 passed, 0 failed, 1 skipped");
}

TEST_F(Replay, AFailureOutranksAnUnreadableFile) {
  folder.write("a.json", replaced(kScatterCase, "[1, 2, 7, -7]", "[1, 2, 8, -7]"));
  folder.write("b.json", "{\"\xFF");
  const Finished run = replay(folder.path());
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.err, Not(HasSubstr("\xFF")));
}

TEST_F(Replay, FollowsALinkedFolderOnce) {
  folder.write("elsewhere/a.json", kScatterCase);
  std::filesystem::create_directory(folder / "cases");
  std::filesystem::create_directory_symlink(folder / "elsewhere", folder / "cases/link");
  std::filesystem::create_directory_symlink(folder / "cases", folder / "cases/loop");
  EXPECT_EQ(replay(folder / "cases").last_line(), "1 passed, 0 failed, 0 skipped");
}

TEST_F(Replay, NothingToRunIsNoSuccess) {
  EXPECT_EQ(replay(folder.path()).status, 2);
  const Finished missing = replay(folder / "missing.json");
  EXPECT_EQ(missing.status, 2);
  EXPECT_THAT(missing.err, HasSubstr("missing.json: cannot open"));

  const std::string unfit =
      replaced(replaced(kScatterCase, "\"args\"", R"("variant": "paired", "args")"), "[4],",
               R"([4], "offset": 1,)");
  const Finished skipped = replay(folder.write("unfit.json", unfit));
  EXPECT_EQ(skipped.status, 2);
  EXPECT_EQ(skipped.last_line(), "0 passed, 0 failed, 1 skipped");
}

TEST_F(Replay, MaxMemoryTakesUnits) {
  const std::string file =
      folder.write("a.json", replaced(kScatterCase, "-7}", R"(-7, "offset": 512})"));
  EXPECT_EQ(kvassay({"replay", "--backend", "reference", "--max-memory", "8KiB", file}).status, 2);
  EXPECT_EQ(kvassay({"replay", "--backend", "reference", "--max-memory", "32KiB", file}).status, 0);
}

TEST_F(Replay, AMissingBackendIsAnError) {
  const Finished run =
      kvassay({"replay", "--backend", "cuda"}, {"KVASSAY_WORKER_DIR=" + folder / ""});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, HasSubstr("the cuda backend is not available"));
}

TEST_F(Replay, FallsBackToTheEmulatorAndSaysSo) {
  const Finished run =
      kvassay({"replay", folder.write("a.json", kScatterCase)}, {"CUDA_VISIBLE_DEVICES="});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.out, HasSubstr("on emulator"));
}

TEST_F(Replay, ShowKeepsANotesEscapesFromTheTerminal) {
  const Finished run =
      kvassay({"show", folder.write("a.json", replaced(kScatterCase, "Cut", "\\u001b[2J"))});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.out, HasSubstr("flat_in"));
  EXPECT_THAT(run.out, Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace kvassay::testing
