/* Calls each function of bugs.c. */
struct Slot {
  long value;
  char tag;
} slots[8], *first = slots;

extern volatile int out;
int narrow(signed char raw);
void clear(struct Slot **slots);
int tell(int count);

void report(void) {
  clear(&first);
}

int main(void) {
  return narrow(64) + tell(7) - 7;
}
