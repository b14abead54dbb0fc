/* `unused` arrives in a register that nothing overwrites, so the optimising instruction selector can describe it,
   though the one for -O0 does not. In `kept` it stays so. In `dropped`, deadargelim has the caller pass poison. */
int kept(int a, int unused) { return a * a + 1; }

__attribute__((noinline)) int dropped(int a, int unused) { return a * a + 2; }

int caller(int a) { return dropped(a, 7) + 1; }
