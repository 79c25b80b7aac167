// Collects what a child process prints, in a bounded amount of memory.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "support/file_descriptor.h"

namespace kvassay::support {

// Keeps the start and the end of a stream of text. From the middle it keeps only the passages that
// begin like a crash report, because a program may go on printing long after it has made one.
class OutputDigest {
 public:
  void append(std::string_view text);
  // The text has a notice wherever something was left out.
  std::string text() const;

 private:
  void shorten_tail();
  void start_report();
  std::string gap_notice() const;

  std::string kept_;  // The start, and the reports from the middle.
  std::string tail_;
  // The bytes at the start of `tail_` that are to be kept.
  size_t bytes_to_keep_ = size_t{64} << 10;
  int reports_ = 0;
  int64_t left_out_ = 0;  // The bytes dropped between `kept_` and `tail_`.
};

// A pipe that a thread keeps empty, so that a child never has to wait for the command to read.
class CapturedOutput {
 public:
  CapturedOutput();
  ~CapturedOutput();
  CapturedOutput(const CapturedOutput&) = delete;
  CapturedOutput& operator=(const CapturedOutput&) = delete;

  int write_end() const { return pipe_.second.get(); }
  // Includes all that was written before the call.
  std::string text() const;

 private:
  void drain() const;

  std::pair<FileDescriptor, FileDescriptor> pipe_;
  FileDescriptor stop_;
  mutable std::mutex mutex_;
  mutable OutputDigest digest_;
  std::thread reader_;
};

}  // namespace kvassay::support
