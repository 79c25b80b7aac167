// Holds each request's true tokens. An unknown token is -1, which the kernels do not check.
#pragma once

#include "guard/group.h"

namespace kvassay::guard {

class TokenTable {
 public:
  TokenTable(const GuardConfig& config, Memory& memory);

  const Tensor& tokens() const { return tokens_; }
  // A row or a length that is out of range is reported as a violation of the head launch of
  // `reporter`.
  void record(const GuardTokens& tokens, const Group& reporter, cudaStream_t stream) const;

 private:
  Tensor tokens_;
  Tensor known_;  // By row, the column from which that row holds only -1.
};

}  // namespace kvassay::guard
