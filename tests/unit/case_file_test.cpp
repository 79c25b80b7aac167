#include "harness/cases/case_file.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/message.h"
#include "harness/cases/file_error.h"
#include "harness/cases/text_file.h"
#include "harness/generation/draw.h"
#include "tests/support/files.h"

namespace kvassay::harness {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::kScatterCase;
using testing::replaced;

std::string edited(std::string_view old, std::string_view replacement) {
  return replaced(kScatterCase, old, replacement);
}

std::string utf16(std::string_view utf8, bool big_endian) {
  std::string bytes;
  for (const char latin1 : replace_all(std::string(utf8), "é", "\xE9")) {
    bytes += big_endian ? std::string{'\0', latin1} : std::string{latin1, '\0'};
  }
  return bytes;
}

TensorData read_tensor(const std::string& json) {
  return read_case(edited(R"({"dtype": "int64", "shape": [4], "data": [7, 1, 2, 3]})", json))
      .tensor("flat_in");
}

std::string error_of(std::string_view text, int64_t max_memory = kDefaultMaxMemory) {
  try {
    read_case(text, max_memory);
  } catch (const FileError& error) {
    return error.what();
  }
  return "no error";
}

TEST(CaseFile, ReadsTheSameHoweverItWasSaved) {
  const std::string text(kScatterCase);
  for (const std::string& saved : {
           "\xEF\xBB\xBF" + text,
           "\xFF\xFE" + utf16(text, false),
           "\xFE\xFF" + utf16(text, true),
           utf16(text, false),
           replace_all(text, "\n", "\r\n"),
           nlohmann::json::parse(text).dump(4, '\t', true),
           edited("[7, 1, 2, 3]", "[7.0, 1e0, 2.00, 0.3e1]"),
           edited("\"shape\": [4]", "\"shape\": [4.0]"),
           edited("\"int64\"", "\"torch.int64\""),
           edited("\"int32\"", "\"INT32\""),
           edited("[1, 2, 7, -7]", "[[1, 2], [7, -7]]"),
           edited("\"fill\": -7", R"("hex": "f9ffffffF9FFFFFFf9fffffff9ffffff")"),
           edited("\"args\": {", R"("args": {"limits": null, )"),
       }) {
    EXPECT_TRUE(read_case(saved) == read_case(text)) << printable(saved);
  }
}

TEST(CaseFile, AnyOpTakesLimits) {
  EXPECT_EQ(error_of(R"({"format": "kvassay-case/1", "op": "verify_plan_allocate",
                         "args": {"verify_capacity": 1, "limits": "sglang"}})"),
            "no error");
}

TEST(CaseFile, KeepsEveryBitOfAnInt64) {
  const TensorData tensor = read_tensor(R"({"dtype": "int64", "shape": [3],
      "data": [9223372036854775807, -9223372036854775808, 9007199254740993.0]})");
  EXPECT_THAT(tensor.integers(), ElementsAre(INT64_MAX, INT64_MIN, 9007199254740993));
}

TEST(CaseFile, ReadsPythonsBareFloats) {
  EXPECT_TRUE(
      read_tensor(R"({"dtype": "float32", "shape": [3], "data": [NaN, Infinity, -Infinity]})") ==
      read_tensor(R"({"dtype": "float32", "shape": [3], "data": ["nan", "inf", "-inf"]})"));
}

TEST(CaseFile, RoundsAFloatOnce) {
  // Just above the tie between 1 and the next float16, but exactly on it as a double.
  const TensorData tensor =
      read_tensor(R"({"dtype": "float16", "shape": [1], "data": [1.00048828125000000000001]})");
  EXPECT_EQ(load_number(tensor.dtype, tensor.at(0)), 1.0009765625);
}

TEST(CaseFile, DrawsRandomValuesFromSplitMix64) {
  // Seed 0 gives 0xE220A8397B1DCDAF and 0x6E789E6AA1B965F4, as published.
  const TensorData tensor = read_tensor(
      R"({"dtype": "int64", "shape": [2], "random": {"seed": 0, "low": 1, "high": 65537}})");
  EXPECT_THAT(tensor.integers(), ElementsAre(1 + 0xCDAF, 1 + 0x65F4));
}

TEST(CaseFile, NamesTheKeyAndTheCauseOfAMistake) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"", "the file is empty"},
      {"[]", "must be an object, got a list"},
      {std::string(kScatterCase.substr(0, 150)), "args.flat_in.data: not valid JSON"},
      {std::string(40, '['), "nested deeper than the limit of 32"},
      {edited("case/1", "case/2"), "format: \"kvassay-case/2\" is a newer format"},
      {edited("scatter_req_token_ids", "scatter"), "op: unknown op \"scatter\""},
      {edited("\"note\"", "\"notes\""), "notes: unknown key"},
      {edited("\"offsets\"", "\"flat_in\""), "args.flat_in: this key is given twice"},
      {edited(R"("shape": [4], )", ""), "args.flat_in.shape: this key is missing"},
      {edited("\"int64\"", "\"long\""), "args.flat_in.dtype: must be one of bool, uint8"},
      {edited("[4]", "[-4]"), "args.flat_in.shape: an extent must not be negative"},
      {edited("[7, 1, 2, 3]", "[7, 1, 2]"),
       "args.flat_in.data: has 3 values, but the shape needs 4"},
      {edited("[7, 1, 2, 3]", "[7, 1, 2.5, 3]"), "args.flat_in.data[2]: 2.5 does not fit int64"},
      {edited("[7, 1, 2, 3]", "[7, null, 2, 3]"), "args.flat_in.data[1]: must be a number"},
      {edited("[1, 2, 7, -7]", "[[1, 2], [7]]"), "pool_out.data[1]: has 1 values"},
      {edited("-7}", "2147483648}"), "args.pool_out.fill: 2147483648 does not fit int32"},
      {edited("-7}", R"(-7, "hex": ""})"), "args.pool_out: has fill and hex; give only one"},
      {edited("-7}", R"(-7, "strides": [1]})"), "args.pool_out.strides: has 1 values"},
      {edited("-7}", R"(-7, "strides": [-2, 1]})"), "reaches before the storage"},
      {edited("[2, 2]", "[4294967296, 4294967296]"), "args.pool_out: the tensors take more than"},
      {edited("-7}", R"(-7, "strides": [9223372036854775807, 1]})"), "--max-memory"},
  };
  for (const auto& [text, message] : mistakes) EXPECT_THAT(error_of(text), HasSubstr(message));
}

TEST(CaseFile, TheMemoryLimitIsOnAllTensorsTogether) {
  constexpr int64_t kBytes = 8 * (4 + 3 + 2) + 4 * (4 + 4);
  EXPECT_EQ(error_of(kScatterCase, kBytes), "no error");
  EXPECT_THAT(error_of(kScatterCase, kBytes - 1), HasSubstr("--max-memory"));
}

TEST(CaseFile, AFileOverTheLimitIsRefusedUnread) {
  const testing::TempFolder folder;
  const std::string path = folder.write("huge.json", "{");
  std::filesystem::resize_file(path, kMaxFileBytes + 1);
  EXPECT_THAT([&] { read_file(path); }, ::testing::ThrowsMessage<FileError>(HasSubstr("256 MiB")));
}

TEST(CaseFile, ADamagedCorpusFileIsReadOrRefusedButNeverCrashes) {
  const std::vector<std::string> scraps{"-1",   "0",    "1e400", "9223372036854775807",
                                        "null", "[]",   "\"\"",  "{}",
                                        "[[",   "\xFF", "0.5",   ""};
  Draw draw(0, Scale::kTiny);
  int refused = 0;
  int read = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(testing::source_dir() / "corpus")) {
    if (entry.path().extension() != ".json") continue;
    const std::string clean = read_file(entry.path());
    for (int round = 0; round < 20; ++round) {
      const size_t begin = clean.find_first_of("0123456789", draw.below(std::ssize(clean)));
      if (begin == std::string::npos) continue;
      const std::string text = std::string(clean).replace(begin, draw.between(1, 2),
                                                          scraps[draw.below(std::ssize(scraps))]);
      ++(error_of(text, 1 << 24) == "no error" ? read : refused);
    }
  }
  EXPECT_GT(read, 100);
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace kvassay::harness
