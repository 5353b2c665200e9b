"""The functions of the C library that generated code calls."""

from letrec.native.assembly import I32, I64, PTR, VOID, foreign

malloc = foreign("malloc", PTR, I64)
calloc = foreign("calloc", PTR, I64, I64)
free = foreign("free", VOID, PTR)
memmove = foreign("memmove", PTR, PTR, PTR, I64)
memcpy = foreign("memcpy", PTR, PTR, PTR, I64)
memset = foreign("memset", PTR, PTR, I32, I64)
memcmp = foreign("memcmp", I32, PTR, PTR, I64)
malloc_trim = foreign("malloc_trim", I32, I64)
qsort = foreign("qsort", VOID, PTR, I64, I64, PTR)
mmap = foreign("mmap", PTR, PTR, I64, I32, I32, I32, I64)
munmap = foreign("munmap", I32, PTR, I64)
mprotect = foreign("mprotect", I32, PTR, I64, I32)
getrlimit = foreign("getrlimit", I32, I32, PTR)
madvise = foreign("madvise", I32, PTR, I64, I32)
clock_gettime = foreign("clock_gettime", I32, I32, PTR)
sched_yield = foreign("sched_yield", I32)
sigfillset = foreign("sigfillset", I32, PTR)
usleep = foreign("usleep", I32, I32)
setjmp = foreign("_setjmp", I32, PTR, attributes="returns_twice")
longjmp = foreign("_longjmp", VOID, PTR, I32, attributes="noreturn")
