void use(int);

/* Nothing is left of this once it is inlined and its result is known. */
static inline int twice(int n) { return n * 2; }
int folded(int n) { return twice(n) - n - n; }

void shadowed(int n) {
  for (int i = 0; i < n; i++)
    use(i);
  for (int i = n; i > 0; i--)
    use(i);
}
