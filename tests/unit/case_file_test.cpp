#include "harness/files/case_file.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/message.h"
#include "harness/cases/sampling.h"
#include "harness/generation/case_generator.h"
#include "harness/generation/draw.h"
#include "harness/memory/footprint.h"
#include "support/file_error.h"
#include "support/text_file.h"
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
  } catch (const support::FileError& error) {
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
           utf16(text, true),
           replace_all(text, "\n", "\r\n"),
           "// A comment.\n" + edited("\"args\": {", "\"args\": /* é */ {") + " // The end.",
           replaced(edited("[7, 1, 2, 3]", "[7, 1, 2, 3,]"), "-7}}", "-7,},}"),
           nlohmann::json::parse(text).dump(4, '\t', true),
           edited("[7, 1, 2, 3]", "[7.0, 1e0, 2.00, 0.3e1]"),
           edited("\"shape\": [4]", "\"shape\": [4.0]"),
           edited("\"int64\"", "\"torch.int64\""),
           edited("\"int32\"", "\"INT32\""),
           edited("[1, 2, 7, -7]", "[[1, 2], [7, -7]]"),
           edited("\"fill\": -7", R"("hex": "f9ffffffF9FFFFFFf9fffffff9ffffff")"),
           edited("\"args\": {", R"("args": {"limits": null, )"),
       }) {
    EXPECT_TRUE(read_case(saved) == read_case(text)) << support::printable(saved);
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

TEST(CaseFile, ANumberTooSmallForADoubleIsZero) {
  EXPECT_TRUE(read_tensor(R"({"dtype": "float64", "shape": [2], "data": [1e-400, -1e-400]})") ==
              read_tensor(R"({"dtype": "float64", "shape": [2], "data": [0, -0.0]})"));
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
      {edited("[0, 1, 4]", "[0, 1 4]"),
       "args.offsets.data[2]: not valid JSON at line 4, column 68: Missing a comma"},
      {"\xFF\xFE" + utf16(edited("[0, 1, 4]", "[0, 1 4]"), false), "at line 4, column 68"},
      {std::string(kScatterCase.substr(0, 150)), "The file ends too early"},
      {edited("é", "\xE9 "), "note: not valid JSON at line 2"},
      {edited("é", "\xC0\x80"), "Invalid encoding"},
      {std::string(kScatterCase) + std::string("\0{}", 3), "zero byte"},
      {std::string(kScatterCase) + "{}", "must not be followed"},
      {edited("[7, 1, 2, 3]", "[7, 1, 2, 2e308]"), "args.flat_in.data[3]: not valid JSON"},
      {edited("[7, 1, 2, 3]", "[7, 1, 2, NaN.5]"), "args.flat_in.data[3]: not valid JSON"},
      {edited("\"int64\"", R"("\udc00")"), "args.flat_in.dtype: must be one of"},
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
      {edited("[2, 2]", "[4294967296, 4294967296]"), "args.pool_out: this tensor alone takes"},
      {edited("-7}", R"(-7, "strides": [9223372036854775807, 1]})"), "--max-memory"},
  };
  for (const auto& [text, message] : mistakes) EXPECT_THAT(error_of(text), HasSubstr(message));
}

TEST(CaseFile, TheMemoryLimitCoversTheCopiesThatARunMakes) {
  const std::string mebibyte = edited("[2, 2]", "[2, 131072]");
  EXPECT_THAT(error_of(mebibyte, 4 << 20), HasSubstr("running the case takes at least"));
  EXPECT_EQ(error_of(mebibyte, 16 << 20), "no error");
}

TEST(CaseFile, TheMemoryLimitCoversResultsThatTheHarnessSupplies) {
  // The inputs take 8 KiB, but `out` has 1,000 x 576 elements, and the reference bounds each.
  EXPECT_THAT(error_of(R"({"format": "kvassay-case/1", "op": "attention_varlen", "args": {
      "q": {"dtype": "float16", "shape": [1000, 1, 1], "fill": 0},
      "k": {"dtype": "float16", "shape": [1, 1, 1], "fill": 0},
      "v": {"dtype": "float16", "shape": [1, 1, 576], "fill": 0},
      "cu_seqlens_q": {"dtype": "int32", "shape": [2], "data": [0, 1000]},
      "cu_seqlens_k": {"dtype": "int32", "shape": [2], "data": [0, 1]}}})",
                       16 << 20),
              HasSubstr("--max-memory"));
}

TEST(CaseFile, TheMemoryLimitCoversWritesToRowsThatAPoolDoesNotList) {
  const Case call = read_case(R"({"format": "kvassay-case/1", "op": "scatter_req_token_ids",
    "args": {"flat_in": {"dtype": "int64", "shape": [4000000000], "rows": [], "data": []},
      "offsets": {"dtype": "int64", "shape": [2], "data": [0, 4000000000]},
      "req_pool_indices": {"dtype": "int64", "shape": [1], "data": [0]},
      "pool_out": {"dtype": "int32", "shape": [1, 4000000000], "rows": [], "data": []}}})");
  EXPECT_GT(memory_to_run(call, /*is_emulated=*/false), kDefaultMaxMemory);
}

// A finding that the default limit refused could not be replayed.
TEST(CaseFile, TheDefaultMemoryLimitAdmitsWhatTheFuzzerMakes) {
  FuzzProfile profile = FuzzProfile::of("emulator");
  profile.far_offset_odds = 2;
  profile.giant_odds = 4;
  const CaseGenerator generate(all_ops(), profile);
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    Draw draw(seed, Scale::kTiny);
    std::vector<uint8_t> input(CaseGenerator::kInputBytes);
    for (uint8_t& byte : input) byte = draw.below(256);
    const Case call = generate(input);
    ASSERT_LE(memory_to_run(call, /*is_emulated=*/true), kDefaultMaxMemory) << show_case(call);
    ASSERT_EQ(is_sampled(call), call.conditions.sampled) << show_case(call);
  }
}

// Bad data may point anywhere in tensors that span hundreds of gigabytes, and a call may break a
// rule with a tensor of billions of rows.
TEST(CaseFile, TheDefaultMemoryLimitAdmitsBadDataAndBrokenRules) {
  FuzzProfile profile = FuzzProfile::of("emulator");
  profile.scale_weights = {1, 0, 0, 0, 0};
  profile.far_offset_odds = 1;
  for (const Op* op : all_ops()) {
    const CaseGenerator generate({&op, 1}, profile);
    for (uint64_t seed = 0; seed < 3000; ++seed) {
      Draw draw(seed, Scale::kTiny);
      std::vector<uint8_t> input(CaseGenerator::kInputBytes);
      for (uint8_t& byte : input) byte = draw.below(256);
      if (generate.intent_of(input) == Intent::kValid) continue;
      const Case call = generate(input);
      ASSERT_LE(memory_to_run(call, /*is_emulated=*/true), kDefaultMaxMemory) << show_case(call);
    }
  }
}

TEST(CaseFile, TheMemoryLimitCoversTheParsedText) {
  std::string text = "[";
  for (int i = 0; i < 200'000; ++i) text += "{},";
  EXPECT_THAT(error_of(text + "]", 8 << 20), HasSubstr("--max-memory"));
}

TEST(CaseFile, EscapesWhatATerminalMustNotSee) {
  EXPECT_EQ(support::printable("é\n\x1b\xC2\x9B\xED\xA0\x80\xE2\x82"),
            "é\n\\x1b\\xc2\\x9b\\xed\\xa0\\x80\\xe2\\x82");
}

TEST(CaseFile, AFileOverTheLimitIsRefusedUnread) {
  const testing::TempFolder folder;
  const std::string path = folder.write("huge.json", "{");
  std::filesystem::resize_file(path, support::kMaxFileBytes + 1);
  EXPECT_THAT([&] { support::read_file(path); },
              ::testing::ThrowsMessage<support::FileError>(HasSubstr("256 MiB")));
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
    const std::string clean = support::read_file(entry.path());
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
