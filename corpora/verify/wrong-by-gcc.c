/* gcc 12 -O2 shows `down` wrongly. A pointer that moves down through the array takes its place, and `down` is described
   by an unsigned division of a distance that is negative. */
volatile short out;

__attribute__((noinline)) void fill(short (*rows)[7]) {
  for (int row = 0; row < 6; row++)
    rows[row][0] = row;
}

int main(void) {
  short rows[6][7];
  fill(rows);
  for (int down = 5; down >= 0; down--)
    out = rows[down][0];
  return 0;
}
