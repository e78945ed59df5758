#include <stdint.h>

/* Images are NHWC and weights OHWI. Each channel has a bias, a multiplier and a shift. */
typedef struct {
  int in[4], out[4], kernel[2], stride[2], pad[2], in_zero, out_zero, round_twice;
  const int8_t *weights, *shifts;
  const int32_t *biases, *multipliers;
} conv;

static inline void convolve(const conv *c, const int8_t *in, int8_t *out) {
  for (int n = 0; n < c->out[0]; n++) for (int y = 0; y < c->out[1]; y++)
    for (int x = 0; x < c->out[2]; x++) for (int o = 0; o < c->out[3]; o++) {
      uint32_t sum = c->biases[o];
      for (int i = 0; i < c->kernel[0]; i++) for (int j = 0; j < c->kernel[1]; j++) {
        int row = y * c->stride[0] - c->pad[0] + i, column = x * c->stride[1] - c->pad[1] + j;
        if (row < 0 || row >= c->in[1] || column < 0 || column >= c->in[2]) continue;
        const int8_t *pixel = in + ((n * c->in[1] + row) * c->in[2] + column) * c->in[3];
        const int8_t *weight = c->weights + ((o * c->kernel[0] + i) * c->kernel[1] + j) * c->in[3];
        for (int k = 0; k < c->in[3]; k++) sum += (pixel[k] - c->in_zero) * weight[k];
      }
      int32_t total = sum, shift = c->shifts[o];
      int64_t half = (1LL << (shift - 1)) + (c->round_twice && shift > 31 ? (total < 0 ? -1 : 1) * (1 << 30) : 0);
      int64_t scaled = (((int64_t)total * c->multipliers[o] + half) >> shift) + c->out_zero;
      *out++ = scaled < -128 ? -128 : scaled > 127 ? 127 : scaled;
    }
}
