/* SROA leaves `sum` without a use. EarlyCSE then salvages it from `a`,
   which lasts only until `b` takes its register. */
int get(void);
void use(int);

void f(void) {
  int a = get();
  int sum = a + 5;
  use(0);
  use(1);
  use(2);
  use(3);
  use(4);
  use(5);
  use(a);
  int b = get();
  use(6);
  use(7);
  use(b);
}
