/* Neither `sum` nor `loaded` is used, so EarlyCSE deletes both instructions.
   An addition can be salvaged. A load cannot, since the memory may change. */
void use(int, int *);

void consume(int a, int *p) {
  int sum = a + 5;
  int loaded = *p;
  use(a, p);
  use(a, p);
  use(a, p);
}
