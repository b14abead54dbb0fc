/* `unused` arrives in a register that nothing overwrites, so the optimising instruction selector can describe it.
   The one for -O0 drops it, unless the parameters are as simple as plain ints: hence the `short`.
   In `kept` it lasts. In `dropped`, deadargelim has the caller pass poison. */
int kept(short a, int unused) { return a * a + 1; }

__attribute__((noinline)) int dropped(short a, int unused) { return a * a + 2; }

int caller(short a) { return dropped(a, 7) + 1; }
