// Two functions of one name, each with a `this`, to which compilers give no line.
void use(int);
struct S { int v; void f(int); void f(long); };
void S::f(int a) { use(a); use(v); }
void S::f(long a) { use(v); use(1); use(2); use(3); }
