/* Loop strength reduction keeps a pointer and a countdown in place of `i`. */
void use(double);

void strided(const double *values, long count, long stride) {
  for (long i = 0, at = 0; i < count; i++, at += stride)
    use(values[at]);
}
