// Turns addresses into source lines for the sanitizers, so that reports need no LLVM on the
// machine. It stands in for llvm-symbolizer, which needs over 100 MB of libraries, and answers as
// that does. A request is one line of standard input: CODE, DATA or FRAME, a "file", and an offset
// in it.
#include <llvm/DebugInfo/Symbolize/DIPrinter.h>
#include <llvm/DebugInfo/Symbolize/Symbolize.h>
#include <llvm/Support/raw_ostream.h>

#include <iostream>
#include <string>

namespace {

namespace symbolize = llvm::symbolize;

// The sanitizers wait for an answer to every request, so a failure is printed as an unknown place.
template <class Place>
void print(symbolize::DIPrinter& printer, const symbolize::Request& request,
           llvm::Expected<Place> place) {
  if (place) return printer.print(request, *place);
  llvm::consumeError(place.takeError());
  printer.print(request, Place());
}

void answer(llvm::StringRef line, symbolize::LLVMSymbolizer& symbolizer,
            symbolize::DIPrinter& printer) {
  const auto [kind, rest] = line.split(" \"");
  const auto [quoted, offset] = rest.rsplit("\" ");
  const std::string file = quoted.str();
  llvm::object::SectionedAddress address;
  if (offset.getAsInteger(0, address.Address)) address.Address = 0;

  const symbolize::Request request{.ModuleName = file, .Address = address.Address};
  if (kind == "DATA") return print(printer, request, symbolizer.symbolizeData(file, address));
  if (kind == "FRAME") return print(printer, request, symbolizer.symbolizeFrame(file, address));
  print(printer, request, symbolizer.symbolizeInlinedCode(file, address));
}

}  // namespace

int main() {
  symbolize::LLVMSymbolizer symbolizer;
  symbolize::PrinterConfig config{.PrintFunctions = true};
  const auto ignore = [](const llvm::ErrorInfoBase& /*error*/, llvm::StringRef /*file*/) {};
  symbolize::LLVMPrinter printer(llvm::outs(), ignore, config);
  for (std::string line; std::getline(std::cin, line);) {
    answer(line, symbolizer, printer);
    llvm::outs().flush();
  }
}
