// Keeps count of which of the user's source lines have made code, and which of them have run.
#pragma once

#include <map>
#include <string>

#include "emulator/ptx/machine/kernel.h"

namespace kvassay::emulator::ptx {

void note_lines_of(const Syntax& syntax, const Function& function);
void note_reached_lines(const Kernel& kernel);  // After each of its launches.

// By line, such as "kernel.cu:12", whether it has run. It has those that are new or newly reached.
std::map<std::string, bool> take_news_of_lines();

}  // namespace kvassay::emulator::ptx
