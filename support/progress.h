// Shows the progress of a long run on standard error.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <string>

#include "support/text.h"

namespace kvassay::support {

// One line that is rewritten on a terminal, and a new line now and then in a log.
class Progress {
 public:
  bool is_due(double seconds) const { return seconds >= next_; }

  void show(double seconds, const std::string& line) {
    next_ = seconds + (is_terminal_ ? 0.5 : std::clamp(seconds / 4, 5.0, 60.0));
    clear();
    print(is_terminal_ ? line : line + "\n", stderr);
  }

  void clear() const {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  double next_ = 1;
};

}  // namespace kvassay::support
