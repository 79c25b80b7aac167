#include "emulator/ptx/machine/reached_lines.h"

#include <utility>

namespace kvassay::emulator::ptx {
namespace {

std::map<std::string, bool> news_of_lines;
std::map<const Kernel*, std::vector<uint8_t>> noted_instructions;

void note_line(const Syntax& syntax, const Operation& operation, bool has_run) {
  const std::string line = syntax.users_line(operation.location);
  if (!line.empty()) news_of_lines[line] |= has_run;
}

}  // namespace

void note_lines_of(const Syntax& syntax, const Function& function) {
  for (const Statement& statement : function.body) {
    if (const auto* operation = std::get_if<Operation>(&statement))
      note_line(syntax, *operation, /*has_run=*/false);
  }
}

void note_reached_lines(const Kernel& kernel) {
  const std::vector<uint8_t>& has_run = kernel.has_run;
  std::vector<uint8_t>& noted = noted_instructions[&kernel];
  if (noted == has_run) return;
  noted.resize(has_run.size());
  for (size_t pc = 0; pc < has_run.size(); ++pc) {
    if (has_run[pc] > noted[pc])
      note_line(*kernel.syntax, *kernel.code[pc].operation, /*has_run=*/true);
  }
  noted = has_run;
}

std::map<std::string, bool> take_news_of_lines() { return std::exchange(news_of_lines, {}); }

}  // namespace kvassay::emulator::ptx
