/* The machine scheduler of clang 14 moves the code of the comparison above the record of `floor`.
   An earlier fall, in codegenprepare, is larger and loses no line that matters. */
int total = 9, rest;
char step = 2;
volatile char port;
int main(void) {
  {
    int by = step;
    char above, floor = 0;
    above = floor < port;
    rest = by ? total % by : 0;
  }
}
