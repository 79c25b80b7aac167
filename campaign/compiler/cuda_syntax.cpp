#include "campaign/compiler/cuda_syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <vector>

namespace kvassay::campaign {
namespace {

// A word or number, a literal, or one other character. Line markers are no tokens.
using Tokens = std::vector<std::string_view>;

bool is_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

size_t token_length(std::string_view text) {
  size_t length = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (length < text.size() && text[length] != text[0]) length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0;
  while (is_word(text[0]) && length < text.size() &&
         (is_word(text[length]) || (is_number && text[length] == '\''))) {
    ++length;
  }
  if (text[length - 1] != 'R' || !text.substr(length).starts_with('"')) return length;
  const std::string_view delimiter = text.substr(length + 1, text.find('(') - length - 1);
  const size_t end = text.find(fmt::format("){}\"", delimiter), length);
  return end == std::string_view::npos ? text.size() : end + delimiter.size() + 2;
}

Tokens tokenise(std::string_view text) {
  Tokens tokens;
  while (!text.empty()) {
    size_t length = 1;
    if (text[0] == '#') {
      length = std::min(text.find('\n'), text.size());
    } else if (std::isspace(static_cast<unsigned char>(text[0])) == 0) {
      length = tokens.emplace_back(text.substr(0, token_length(text))).size();
    }
    text.remove_prefix(length);
  }
  return tokens;
}

class Rewriter {
 public:
  explicit Rewriter(std::string_view source) : source_(source), tokens_(tokenise(source)) {}

  std::string run() {
    for (size_t i = 1; i < tokens_.size(); ++i) {
      if (is_triple(i, "<<<") && tokens_[i - 1] != "operator") rewrite_launch(i);
      if (tokens_[i].starts_with("\".emulator.shared")) rewrite_shared_array(i);
    }
    return result_.append(source_.substr(copied_));
  }

 private:
  size_t begin_of(size_t token) const { return tokens_[token].data() - source_.data(); }
  size_t end_of(size_t token) const { return begin_of(token) + tokens_[token].size(); }
  bool is_triple(size_t token, std::string_view triple) const {
    return source_.substr(begin_of(token)).starts_with(triple);
  }

  // Replaces the source from `begin` to `end`, all but its line ends and line markers.
  void replace(size_t begin, size_t end, std::string_view text) {
    result_.append(source_.substr(copied_, begin - copied_)).append(text);
    const std::string_view old = source_.substr(begin, end - begin);
    for (size_t at = old.find('\n'); at != std::string_view::npos; at = old.find('\n', at + 1)) {
      const bool is_marker = old.substr(at).starts_with("\n#");
      result_.append(old.substr(at, is_marker ? old.find('\n', at + 1) - at : 1));
    }
    copied_ = end;
  }

  std::string text_of(size_t first, size_t end) const {
    std::string text;
    for (size_t i = first; i < end; ++i)
      text.append(i > first && begin_of(i) > end_of(i - 1) ? " " : "").append(tokens_[i]);
    return text;
  }

  // Where the bracket that `close` ends was opened.
  size_t opening(size_t close) const {
    const std::string_view open = tokens_[close] == ">" ? "<" : tokens_[close] == ")" ? "(" : "[";
    size_t i = close;
    while (i > 0 && tokens_[--i] != open) {
      if (tokens_[i] == ")" || tokens_[i] == "]" || tokens_[i] == tokens_[close]) i = opening(i);
    }
    return i;
  }

  // The first token of `a::b<int>`, `(*pointer)` or `table[i].kernel`, given the last.
  size_t start_of_callee(size_t i) const {
    if (tokens_[i] == ")") return opening(i);
    if (tokens_[i] == ">" || tokens_[i] == "]")
      return start_of_callee(std::max<size_t>(opening(i), 1) - 1);
    if (i >= 2 && tokens_[i - 1] == ".") return start_of_callee(i - 2);
    if (i < 3 || (!is_triple(i - 2, "::") && !is_triple(i - 2, "->"))) return i;
    const std::string_view before = tokens_[i - 3];
    const bool is_global =
        tokens_[i - 1] == ":" && before != ">" && (!is_word(before[0]) || before == "else");
    return is_global ? i - 2 : start_of_callee(i - 3);
  }

  std::optional<size_t> closing_chevrons(size_t i) const {
    for (int depth = 0; i + 3 < tokens_.size() && tokens_[i] != ";"; ++i) {
      depth += tokens_[i] == "(" ? 1 : tokens_[i] == ")" ? -1 : 0;
      if (depth == 0 && is_triple(i, ">>>") && tokens_[i + 3] == "(") return i;
    }
    return std::nullopt;
  }

  void rewrite_launch(size_t open) {
    const std::optional<size_t> close = closing_chevrons(open);
    const size_t first = start_of_callee(open - 1);
    if (!close || first == 0 || begin_of(first) < copied_) return;
    // The lambda leaves overloads and template arguments to the compiler.
    replace(begin_of(first), end_of(*close + 2),
            fmt::format("::kvassay::emulator::Chevrons({})"
                        ".of([=](auto&... kvassay_arguments) {{ {}(kvassay_arguments...); }})",
                        text_of(open + 3, *close), text_of(first, open)));
  }

  // `extern ... __shared__ T name[];` becomes a reference to the dynamic shared memory.
  void rewrite_shared_array(size_t section) {
    const auto ends_statement = [&](size_t i) {
      return tokens_[i] == ";" || tokens_[i] == "{" || tokens_[i] == "}";
    };
    size_t first = section;
    size_t end = section;
    while (first > 1 && !ends_statement(first - 1)) --first;
    while (end + 1 < tokens_.size() && !ends_statement(end)) ++end;
    if (tokens_[end - 2] != "[" || tokens_[end - 1] != "]" || begin_of(first) < copied_) return;

    std::string type;
    for (size_t i = end - 3; i-- > first;) {
      if (tokens_[i] == ")") {
        i = opening(i) - 1;  // An attribute or an alignment.
      } else if (tokens_[i] != "extern" && tokens_[i] != "static") {
        type.insert(0, std::string(begin_of(i) > end_of(i - 1) ? " " : "").append(tokens_[i]));
      }
    }
    replace(begin_of(first), begin_of(end),
            fmt::format(
                "auto* const {} = static_cast<{}*>(::kvassay::emulator::dynamic_shared_memory())",
                tokens_[end - 3], type));
  }

  std::string_view source_;
  Tokens tokens_;
  std::string result_;
  size_t copied_ = 0;
};

}  // namespace

std::string without_cuda_syntax(std::string_view source) { return Rewriter(source).run(); }

}  // namespace kvassay::campaign
