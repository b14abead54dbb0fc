/* One line declares two variables `t`. The first dies early, and the second lives on the stack. */
void use(int); int get(void);
#define TWO { int t = get(); use(t); use(0); use(1); use(2); } { volatile int t = get(); use(3); use(4); use(5); use(6); use(t); }
void run(int a) { TWO use(a); }
