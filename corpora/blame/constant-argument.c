/* `saved` is kept for as long as the compiler does not know that `is_verbose` is always 0.
   That takes constant propagation between functions: ipsccp in LLVM, -fipa-cp in GCC. */
void use(int);
__attribute__((pure)) int peek(const int *);

static __attribute__((noinline)) void step(int *p, int is_verbose) {
  int saved = peek(p);
  use(0);
  use(1);
  use(2);
  use(3);
  if (is_verbose)
    use(saved);
}

void quiet(int *p) { step(p, 0); }
