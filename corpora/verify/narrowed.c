/* back is 0. At -O2 clang 22 makes gdb show 64, since the salvaged shifts never wrap. */
volatile int out;
volatile signed char input = 0x40;

__attribute__((noinline)) int narrow(signed char raw) {
  signed char up = (signed char)((unsigned char)raw << 4);
  signed char back = up >> 4;
  out = 1;
  return back != raw;
}

int main(void) { return narrow(input) != 1; }
