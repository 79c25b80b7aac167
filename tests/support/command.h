// Runs `kvassay` as a user does.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/support/files.h"

namespace kvassay::testing {

using Words = std::vector<std::string>;

struct Finished {
  std::string last_line() const;

  int status;  // 128 and up for a signal.
  std::string out;
  std::string err;
};

class Command {
 public:
  // `environment` holds NAME=value words.
  explicit Command(const Words& words, const Words& environment = {});
  ~Command();
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  pid_t pid() const { return pid_; }
  // False if the command ends without printing it to standard error.
  bool await_error_text(std::string_view text);
  Finished wait();

 private:
  TempFolder folder_;
  pid_t pid_ = 0;
};

// The environment in which the workers have a fault from tests/mutants.
Words with_mutant(const std::string& name, const std::string& worker_folder = "mutants");

Words kvassay_words(Words arguments);
Finished kvassay(const Words& arguments, const Words& environment = {});

}  // namespace kvassay::testing
