#include <stdio.h>

#ifdef LIBRARY
void greet(void) { puts("unpatched"); }
#else
void greet(void);
int main(void) { greet(); }
#endif
