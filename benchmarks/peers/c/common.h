/* In every program `p` holds the parameters and `g` their gradient, which arrives zeroed, or is
   NULL when only the value is wanted. Nothing checks bounds or overflow. */
#define _GNU_SOURCE
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define FOR(i, n) for (int i = 0; i < (n); i++)

/* It grows, keeps its contents, and is reused between calls. */
static void *scratch(size_t bytes) {
    static void *memory;
    static size_t capacity;
    if (bytes > capacity) memory = realloc(memory, capacity = 2 * bytes);
    return memory;
}
