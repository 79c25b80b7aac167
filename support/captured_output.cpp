#include "support/captured_output.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "support/crash_markers.h"

namespace kvassay::support {
namespace {

constexpr size_t kTailBytes = 128 << 10;
constexpr size_t kReportBytes = 16 << 10;
constexpr int kMostReports = 8;
constexpr size_t kLongestMarker =
    std::ranges::max(marker::kAll, {}, &std::string_view::size).size();

// Where the first marker starts, or the size of `text` if it has none.
size_t find_report(std::string_view text) {
  size_t first = text.size();
  for (const std::string_view each : marker::kAll) {
    // memmem() stays fast where the marker's first letter is common, and find() does not.
    if (const void* found = memmem(text.data(), text.size(), each.data(), each.size()))
      first = std::min<size_t>(first, static_cast<const char*>(found) - text.data());
  }
  return first;
}

bool holds_report(std::string_view text) { return find_report(text) < text.size(); }

std::pair<FileDescriptor, FileDescriptor> make_pipe() {
  std::array<int, 2> ends{-1, -1};
  const int failure = pipe2(ends.data(), O_CLOEXEC);
  return {FileDescriptor(failure != 0 ? -1 : ends[0], "pipe2"), FileDescriptor(ends[1], "pipe2")};
}

}  // namespace

void OutputDigest::append(std::string_view text) {
  tail_ += text;
  if (tail_.size() > 2 * kTailBytes) shorten_tail();
}

void OutputDigest::shorten_tail() {
  const size_t cut = tail_.size() - kTailBytes;
  for (size_t at = 0; at < cut;) {
    if (bytes_to_keep_ > 0) {
      const size_t bytes = std::min(bytes_to_keep_, cut - at);
      kept_ += gap_notice() + tail_.substr(at, bytes);
      left_out_ = 0;
      bytes_to_keep_ -= bytes;
      at += bytes;
      // A report that starts near the end of a kept passage would be cut short, so the passage is
      // extended.
      const std::string near_end = kept_.substr(kept_.size() - kReportBytes / 2);
      if (bytes_to_keep_ == 0 && holds_report(near_end + tail_.substr(at, kLongestMarker)))
        start_report();
      continue;
    }
    // A marker may lie across the cut.
    const std::string_view rest = std::string_view(tail_).substr(at, cut - at + kLongestMarker);
    const size_t skipped = std::min(reports_ < kMostReports ? find_report(rest) : cut, cut - at);
    left_out_ += static_cast<int64_t>(skipped);
    at += skipped;
    if (at < cut) start_report();
  }
  tail_.erase(0, cut);
}

void OutputDigest::start_report() {
  if (reports_++ < kMostReports) bytes_to_keep_ = kReportBytes;
}

std::string OutputDigest::gap_notice() const {
  return left_out_ == 0 ? "" : fmt::format("\n[{} bytes of output are left out here]\n", left_out_);
}

std::string OutputDigest::text() const { return kept_ + gap_notice() + tail_; }

CapturedOutput::CapturedOutput()
    : pipe_(make_pipe()), stop_(eventfd(0, EFD_CLOEXEC), "eventfd"), reader_([this] {
        std::array<pollfd, 2> files{{{pipe_.first.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}}};
        while (poll(files.data(), files.size(), -1) < 0 || files[1].revents == 0) drain();
      }) {}

CapturedOutput::~CapturedOutput() {
  eventfd_write(stop_.get(), 1);
  reader_.join();
}

std::string CapturedOutput::text() const {
  drain();
  const std::scoped_lock lock(mutex_);
  return digest_.text();
}

// Reads only what is in the pipe now, so it neither waits nor follows a writer for ever.
void CapturedOutput::drain() const {
  const std::scoped_lock lock(mutex_);
  int waiting = 0;
  if (ioctl(pipe_.first.get(), FIONREAD, &waiting) != 0 || waiting == 0) return;
  std::string text(waiting, '\0');
  text.resize(std::max<ssize_t>(read(pipe_.first.get(), text.data(), text.size()), 0));
  digest_.append(text);
}

}  // namespace kvassay::support
