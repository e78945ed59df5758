/* Reads the 64 pixels of a digit, from 0 to 16, and prints which digit it is. docs/riscv.md shows how to build it.
 *
 * It has no C library. Two system calls of Linux stand in for a board's sensor and display, so that qemu can run it.
 */
#include "digits.h"

enum { READ = 63, WRITE = 64, EXIT = 93 };

static _Alignas(16) char arena[DIGITS_MAIN_ARENA_BYTES];

static long system_call(long number, long first, void *second, long third) {
  register long a0 __asm__("a0") = first, a1 __asm__("a1") = (long)second, a2 __asm__("a2") = third;
  register long a7 __asm__("a7") = number;
  __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
  return a0;
}

static int read_number(void) {
  int number = 0;
  for (char c; system_call(READ, 0, &c, 1) == 1 && c >= '0' && c <= '9';) number = 10 * number + c - '0';
  return number;
}

void _start(void) {
  float image[64], probabilities[10];
  for (int i = 0; i < 64; i++) image[i] = read_number();

  digits_main(image, probabilities, arena);

  int best = 0;
  for (int digit = 1; digit < 10; digit++)
    if (probabilities[digit] > probabilities[best]) best = digit;
  char line[] = {'0' + best, '\n'};
  system_call(WRITE, 1, line, sizeof line);
  system_call(EXIT, 0, 0, 0);
}
