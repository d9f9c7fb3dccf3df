// A product whose block sizes are macros, for search.py and `kingpost tune` to choose.
#include <kingpost/kernel.h>

#ifndef ROWS
#define ROWS 1
#endif
#ifndef COLUMNS
#define COLUMNS 8
#endif

int kingpost_kernel(KingpostCall* call) {
  const int64_t m = call->outputs[0].shape[0];
  const int64_t n = call->outputs[0].shape[1];
  const int64_t k = call->inputs[0].shape[1];
  if (!kingpost_is_f32(&call->inputs[0]) || m % ROWS != 0 || n % COLUMNS != 0) {
    return kingpost_decline(call, "needs f32, in whole blocks");
  }
  const float* a = call->inputs[0].data;
  const float* b = call->inputs[1].data;
  float* c = call->outputs[0].data;
  for (int64_t block = 0; block < m / ROWS * (n / COLUMNS); ++block) {
    const int64_t i = block / (n / COLUMNS) * ROWS;
    const int64_t j = block % (n / COLUMNS) * COLUMNS;
    float sums[ROWS][COLUMNS] = {0};
    for (int64_t p = 0; p < k; ++p) {
      for (int r = 0; r < ROWS; ++r) {
        for (int s = 0; s < COLUMNS; ++s) sums[r][s] += a[(i + r) * k + p] * b[p * n + j + s];
      }
    }
    for (int r = 0; r < ROWS; ++r) memcpy(&c[(i + r) * n + j], sums[r], sizeof sums[r]);
  }
  return KINGPOST_OK;
}
