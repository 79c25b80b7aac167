#include "harness/files/stored_case.h"

#include <gmock/gmock.h>

#include "campaign/cases/case_storage.h"
#include "harness/backends/backend.h"
#include "harness/generation/draw.h"
#include "harness/judging/screening.h"
#include "harness/memory/image.h"
#include "harness/specs/pools.h"
#include "support/file_error.h"
#include "support/text_file.h"
#include "tests/support/files.h"

namespace kvassay::harness {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using testing::replaced;

Case large_case(int64_t first_token = 0, int64_t tokens = 10'000) {
  Case call = read_case(testing::kScatterCase);
  TensorData& flat = call.tensor("flat_in") = TensorData::filled(DType::kInt64, {tokens});
  for (int64_t i = 0; i < tokens; ++i) flat.set(i, first_token + i);
  return call;
}

class StoredCase : public ::testing::Test {
 protected:
  StoredCase() { write_case_file(json, large_case()); }

  static std::string error_of(const fs::path& path) {
    try {
      read_case_file(path);
    } catch (const support::FileError& error) {
      return error.what();
    }
    return "no error";
  }

  const testing::TempFolder folder;
  const std::string json = folder / "step.json";
  const std::string tensors = folder / "step.safetensors";
};

TEST_F(StoredCase, KeepsOnlyLargeTensorsBesideTheJson) {
  EXPECT_LT(fs::file_size(json), 1000);
  EXPECT_LT(fs::file_size(tensors), 80'200);
  EXPECT_TRUE(read_case_file(json) == large_case());
  write_case_file(folder / "small.json", read_case(testing::kScatterCase));
  EXPECT_FALSE(fs::exists(folder / "small.safetensors"));
}

TEST_F(StoredCase, EachTensorOfASequenceHasItsOwnKey) {
  Case sequence{.calls = {large_case(1), large_case(2)}};
  sequence.calls[1].expect->tensors["flat_in"] = large_case(3).tensor("flat_in");
  write_case_file(json, sequence);
  EXPECT_TRUE(read_case_file(json) == sequence);
}

TEST_F(StoredCase, TextSurvivesBeingSavedAndLoaded) {
  const std::string text = write_case(large_case());
  EXPECT_TRUE(read_case(text) == large_case());
  campaign::save_case_text(folder / "new/a.json", text);
  EXPECT_LT(fs::file_size(folder / "new/a.json"), 1000);
  EXPECT_TRUE(campaign::load_case_text(folder / "new/a.json") == text);
  campaign::remove_case(folder / "new/a.json");
  EXPECT_TRUE(fs::is_empty(folder / "new"));
}

TEST_F(StoredCase, ASmallCaseThatReplacesALargeOneLeavesNoTensorFile) {
  campaign::save_case_text(json, testing::kScatterCase);
  EXPECT_FALSE(fs::exists(tensors));
}

TEST_F(StoredCase, NamesAMissingFile) {
  fs::remove(tensors);
  EXPECT_THAT(error_of(json), HasSubstr("args.flat_in.safetensors: step.safetensors is missing"));
}

TEST_F(StoredCase, NamesAFileThatIsCutShort) {
  for (const uintmax_t size : {fs::file_size(tensors) - 1, uintmax_t{30}, uintmax_t{0}}) {
    fs::resize_file(tensors, size);
    EXPECT_THAT(error_of(json), HasSubstr("step.safetensors is cut short")) << size;
  }
}

TEST_F(StoredCase, NamesTheFileOfAnotherCase) {
  for (const Case& other : {large_case(1), large_case(0, 9'000)}) {
    write_case_file(folder / "other.json", other);
    fs::rename(folder / "other.safetensors", tensors);
    EXPECT_THAT(error_of(json), HasSubstr("step.safetensors belongs to another case"));
  }
  folder.write("step.safetensors", "version https://git-lfs.example/spec/v1");
  EXPECT_THAT(error_of(json), HasSubstr("is not a safetensors file"));
}

TEST_F(StoredCase, ReadsNothingOutsideItsFolder) {
  fs::create_directory(folder / "inner");
  const std::string text = support::read_file(json);
  for (const std::string& name : {std::string("../step.safetensors"), tensors}) {
    EXPECT_THAT(error_of(folder.write("inner/a.json", replaced(text, "step.safetensors", name))),
                HasSubstr("must be the bare name of a file"));
  }
  fs::create_symlink(tensors, folder / "inner/step.safetensors");
  EXPECT_THAT(error_of(folder.write("inner/a.json", text)), HasSubstr("leads out of"));
  EXPECT_THAT([&] { read_case(text); }, ::testing::ThrowsMessage<support::FileError>(
                                            HasSubstr("was not read from a folder")));
}

TEST_F(StoredCase, ALinkToACaseLeadsToItsTensors) {
  fs::create_directory(folder / "inner");
  fs::create_symlink(json, folder / "inner/link.json");
  EXPECT_EQ(error_of(folder / "inner/link.json"), "no error");
}

TEST_F(StoredCase, TakesAnyFileName) {
  const std::string odd = folder / "a \"b\"\\\n\xFF.1";
  write_case_file(odd, large_case());
  EXPECT_TRUE(read_case_file(odd) == large_case());
}

TEST_F(StoredCase, NeverReplacesSomeoneElsesTensors) {
  const std::string weights("\2\0\0\0\0\0\0\0{}", 10);
  folder.write("model.safetensors", weights);
  EXPECT_THROW(write_case_file(folder / "model.json", large_case()), support::FileError);
  EXPECT_EQ(support::read_file(folder / "model.safetensors"), weights);
  EXPECT_FALSE(fs::exists(folder / "model.json"));
}

TEST_F(StoredCase, ARenamedCaseKeepsItsTensors) {
  fs::rename(json, folder / "bug.json");
  EXPECT_THAT(
      [&] { write_case_file(json, large_case(1)); },
      ::testing::ThrowsMessage<support::FileError>(HasSubstr("bug.json keeps its tensors there")));
  write_case_file(json, read_case(testing::kScatterCase));
  remove_case_file(json);
  EXPECT_TRUE(read_case_file(folder / "bug.json") == large_case());
}

// The values that a call leaves in each tensor. Of a pool, only the rows in `kept` are taken.
ByName<std::vector<std::byte>> results_of(const Case& call, const Case& kept) {
  const Layout layout(op_of(call), call, Packing::kGuarded);
  const Image image(layout);
  make_reference_backend()->run(op_of(call), image);
  ByName<std::vector<std::byte>> results;
  for (const auto& [name, place] : layout.placements()) {
    TensorData tensor = is_pool(kept, name) ? kept.tensor(name) : image.binding().load(name);
    tensor.for_each_run([&](const TensorData::Run& run) {
      std::copy_n(image.binding().first_element(place) + run.offset, run.bytes,
                  tensor.at(run.index));
    });
    results[name] = tensor.bytes;
  }
  return results;
}

TensorData with_only(const TensorData& pool, const Integers& rows) {
  TensorData sparse = pool;
  sparse.rows = rows;
  sparse.bytes.clear();
  const int64_t width = pool.row_count() * element_bytes(pool.dtype);
  for (const int64_t row : rows) {
    const auto first = pool.bytes.begin() + row * width;
    sparse.bytes.insert(sparse.bytes.end(), first, first + width);
  }
  return sparse;
}

TEST(Pools, ACallGivesTheSameResultsWithOnlyItsNamedRows) {
  int64_t rows_dropped = 0;
  for (const Op* op : all_ops()) {
    for (uint64_t seed = 0; seed < 40; ++seed) {
      Draw draw(seed, Scale::kTiny);
      const Case whole = op->generate(draw);
      Case trimmed = whole;
      for (const std::string& name : pools_of(whole)) {
        if (whole.tensor(name).rows || !whole.tensor(name).storage.empty()) continue;
        const Integers rows = named_rows(trimmed, name);
        rows_dropped += whole.tensor(name).length() - std::ssize(rows);
        trimmed.tensor(name) = with_only(whole.tensor(name), rows);
      }
      ASSERT_TRUE(results_of(trimmed, trimmed) == results_of(whole, trimmed)) << show_case(whole);
    }
  }
  EXPECT_GT(rows_dropped, 1000);
}

TEST(Screening, AgreesWithTheReferenceOnTheCorpus) {
  for (const auto& entry : fs::recursive_directory_iterator(testing::source_dir() / "corpus")) {
    if (entry.path().extension() != ".json") continue;
    const Case call = read_case_file(entry.path());
    if (!call.calls.empty() || !call.expect || !op_of(call).returned().empty()) continue;
    for (const std::string& pool : pools_of(call)) named_rows(call, pool);
    const Screening screening = screen(call);
    EXPECT_EQ(screening.refusal.has_value(), call.expect->error.has_value()) << entry.path();
    EXPECT_EQ(screening.has_bad_data, call.expect->bad_data) << entry.path();
  }
}

}  // namespace
}  // namespace kvassay::harness
