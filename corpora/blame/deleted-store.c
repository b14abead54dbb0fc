/* Once dse deletes the last store, assignment tracking no longer trusts the stack slot of `s`. */
struct Triple { long a, b, c; };
void init(struct Triple *); void use(long);
void run(int n) {
  for (int i = 0; i < n; i++) {
    struct Triple s;
    init(&s);
    use(s.a);
    use(s.b);
    s.b = 0;
  }
}
