#include "campaign/workers/crash_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <span>
#include <vector>

#include "fuzz/bounded_text.h"
#include "support/crash_markers.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

using Kind = harness::Fault::Kind;
using Lines = std::span<const std::string_view>;
constexpr size_t kNowhere = std::string_view::npos;

// Returns the lines from the first one that contains `marker` onwards.
Lines from(Lines lines, std::string_view marker) {
  const auto holds_it = [&](std::string_view line) { return line.find(marker) != kNowhere; };
  return {std::ranges::find_if(lines, holds_it), lines.end()};
}

std::string_view after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == kNowhere ? std::string_view() : text.substr(at + marker.size());
}

std::string_view before(std::string_view text, std::string_view marker) {
  return text.substr(0, text.find(marker));
}

// Converts the frames that Python's faulthandler prints, such as '  File "/a/kernels.py", line 12
// in scatter'.
std::string python_frames(Lines lines) {
  std::string text;
  for (const std::string_view line : from(lines, support::marker::kPythonStack)) {
    const std::string_view file = before(after(line, "  File \""), "\"");
    if (file.find("/kvassay/_") != kNowhere) break;
    if (file.empty()) continue;
    text += fmt::format("{} {}:{}\n", text.empty() ? "at" : "called from",
                        file.substr(file.rfind('/') + 1), after(line, ", line "));
  }
  return text;
}

// Where the first stack trace passes through kernel source: "at verify.cu:57".
std::string kernel_frames(Lines lines) {
  constexpr int kMostFrames = 4;
  std::string text;
  int shown = 0;
  for (const std::string_view line : from(lines, "    #0 ")) {
    if (!line.starts_with("    #") || shown == kMostFrames) break;
    const auto is_in = [&](std::string_view suffix) { return line.find(suffix) != kNowhere; };
    const bool is_in_libc =
        is_in("nptl/") || is_in("sysdeps/") || is_in("csu/") || is_in("stdlib/");
    if (is_in_libc || (!is_in(".cu:") && !is_in(".cuh:") && !is_in(".c:"))) continue;
    text += fmt::format("{} {}\n", shown++ == 0 ? "at" : "called from",
                        line.substr(line.rfind('/') + 1));
  }
  return text + python_frames(lines);
}

harness::Fault describe_emulator_fault(Lines report) {
  harness::Fault fault{std::string(after(report.front(), support::marker::kEmulator)), ""};
  const bool is_about_memory =
      fault.what.find("asynchronous copy") != kNowhere || fault.what.starts_with("a read ") ||
      fault.what.starts_with("a write ") || fault.what.starts_with("an atomic ");
  fault.kind = is_about_memory ? Kind::kStrayAccess : Kind::kOrdering;
  for (const std::string_view line : report.subspan(1)) {
    if (!line.starts_with("  ")) break;
    fault.details += fmt::format("{}\n", line.substr(2));
  }
  return fault;
}

// Parses a line such as "access: a read of 8 bytes past the end of flat_in, at byte 0, by block
// ...".
harness::Fault describe_access(std::string_view line) {
  const std::string_view access = after(line, "access: ");
  return {fmt::format("{} {}", before(access, " of "), before(after(access, " bytes "), ", ")),
          fmt::format("{}\n", access), Kind::kStrayAccess};
}

// UBSan's message, with "N" for each number, since those vary with the input.
std::string without_numbers(std::string_view message) {
  std::string text;
  bool in_number = false;
  for (const char letter : message) {
    const bool starts_word =
        text.empty() || std::isalnum(static_cast<unsigned char>(text.back())) == 0;
    const bool is_digit = std::isdigit(static_cast<unsigned char>(letter)) != 0;
    if (in_number && std::isalnum(static_cast<unsigned char>(letter)) != 0) continue;
    in_number = starts_word && is_digit;
    if (in_number && text.ends_with('-')) text.pop_back();
    text += in_number ? 'N' : letter;
  }
  return text;
}

// glibc has sigabbrev_np() only from 2.32 on. These are Linux's signals on x86-64, from 1.
std::string_view signal_name(int signal) {
  constexpr std::array kNames{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                              "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                              "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                              "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS"};
  static_assert(kNames.size() == SIGSYS);
  return signal <= SIGSYS ? kNames.at(signal - 1) : "RT";
}

harness::Fault describe_exit(int wait_status, Lines lines) {
  constexpr size_t kLastLines = 6;
  std::string tail = python_frames(lines);
  if (tail.empty())
    tail = fmt::format("{}", fmt::join(lines.last(std::min(lines.size(), kLastLines)), "\n"));
  if (!WIFSIGNALED(wait_status)) {
    return {fmt::format("the worker exited with status {}", WEXITSTATUS(wait_status)), tail,
            Kind::kCrash};
  }
  const int signal = WTERMSIG(wait_status);
  return {fmt::format("the worker died of SIG{}{}", signal_name(signal),
                      signal == SIGKILL ? ", perhaps for lack of memory" : ""),
          tail, Kind::kCrash};
}

}  // namespace

harness::Fault describe_death(int wait_status, std::string_view output) {
  const std::vector<std::string_view> lines = support::split(output, '\n');
  harness::Fault fault;
  if (const Lines report = from(lines, support::marker::kEmulator); !report.empty()) {
    fault = describe_emulator_fault(report);
  } else if (const Lines access = from(lines, support::marker::kAccess); !access.empty()) {
    fault = describe_access(access.front());
  } else if (const Lines undefined = from(lines, support::marker::kUndefinedBehaviour);
             !undefined.empty()) {
    const std::string_view message = after(undefined.front(), support::marker::kUndefinedBehaviour);
    fault = {"undefined behaviour: " + without_numbers(before(message, ":")),
             fmt::format("{}\n", message), Kind::kStrayAccess};
  } else if (const Lines thrown = from(lines, support::marker::kUncaughtException);
             !thrown.empty()) {
    const std::string_view message = after(thrown.front(), support::marker::kUncaughtException);
    fault = {"an uncaught exception: " + without_numbers(message), fmt::format("{}\n", message),
             Kind::kCrash};
  } else if (const Lines address = from(lines, support::marker::kAddressSanitizer);
             !address.empty()) {
    fault.what = fmt::format("a crash: {}", before(after(address.front(), "Sanitizer: "), " "));
    fault.kind = Kind::kStrayAccess;
  } else {
    return fuzz::bounded(describe_exit(wait_status, lines));
  }
  fault.details += kernel_frames(lines);
  return fuzz::bounded(fault);
}

harness::Fault describe_hang(support::Seconds limit, std::string_view output) {
  return fuzz::bounded({"a hang",
                        fmt::format("no result after {:g} s; --timeout sets that limit\n{}",
                                    limit.count(), kernel_frames(support::split(output, '\n'))),
                        Kind::kHang});
}

harness::Fault describe_memory_excess(const MemoryExcess& excess) {
  const std::string cause = excess.is_leak
                                ? fmt::format(
                                      "Its memory grew over {}, so a kernel leaks. This case was "
                                      "running when the limit was reached, and may pass by itself.",
                                      support::counted(excess.calls, "call"))
                                : "Most of that memory was taken during this one call.";
  return {
      std::string(kPassedMemoryLimit),
      fmt::format("The worker held {} and may hold {}; --worker-memory raises that limit.\n{}\n",
                  support::in_mebibytes(excess.held), support::in_mebibytes(excess.allowed), cause),
      Kind::kCrash};
}

}  // namespace kvassay::campaign
