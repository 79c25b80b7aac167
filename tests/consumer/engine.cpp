#include <kvassay/kvassay.h>

// Rules are checked before any CUDA call, so this needs no GPU.
int main() {
  try {
    kvassay::scatter_req_token_ids({});
  } catch (const kvassay::Error& error) {
    return error.rule() == "scatter_req_token_ids.flat_in.rank" ? 0 : 1;
  }
  return 1;
}
