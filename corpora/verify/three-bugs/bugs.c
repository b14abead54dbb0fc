/* Three variables that clang 22 -O2 shows wrongly, each for another reason. Link it with main.c. */
volatile int out;
void report(void);

/* instcombine deletes both shifts, and describes them in 64 bits where they had 8. */
int narrow(signed char raw) {
  signed char up = (signed char)((unsigned char)raw << 4);
#ifdef MENDED
  volatile
#endif
  signed char back = up >> 4;
  out = 1;
  return back == raw;
}

struct Slot {
  long value;
  char tag;
};

/* Unrolling describes `index` as the counter plus 1. Loop strength reduction then swaps that counter for an offset. */
void clear(struct Slot **slots) {
#pragma clang loop unroll_count(2)
  for (int index = 0; index < 8; index++)
    (*slots)[index].tag = 0;
}

/* The location stays in the argument's register while the callee runs. */
int tell(int count) {
  report();
  return count;
}
