/* Runs the model on its standard input, with Linux's system calls in place of a board's drivers. */
#include "model.h"

enum { READ = 63, WRITE = 64, EXIT = 93 };

static _Alignas(16) char arena[MODEL_MAIN_ARENA_BYTES];
static int8_t input[MODEL_MAIN_IN0_COUNT], output[MODEL_MAIN_OUT0_COUNT];

static void system_call(long number, long first, void *second, long third) {
  register long a0 __asm__("a0") = first, a1 __asm__("a1") = (long)second, a2 __asm__("a2") = third;
  register long a7 __asm__("a7") = number;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
}

void _start(void) {
  system_call(READ, 0, input, sizeof input);
  int status = model_main(input, output, arena);
  system_call(WRITE, 1, output, sizeof output);
  system_call(EXIT, status, 0, 0);
}
