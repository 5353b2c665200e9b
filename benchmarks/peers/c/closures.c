/* A code pointer and captured values, on the stack. */
#include "common.h"

typedef struct Closure {
    int64_t (*code)(const struct Closure *, int64_t), n;
    const struct Closure *then;
} Closure;

typedef struct {
    int64_t odd, even;
} Costs;

static int64_t from_odd(const Costs *, int64_t);

static int64_t from_even(const Costs *c, int64_t n) {
    n >>= 1;
    return c->even + (n & 1 ? from_odd(c, n) : from_even(c, n));
}

static int64_t from_odd(const Costs *c, int64_t n) {
    return n == 1 ? 0 : c->odd + from_even(c, 3 * n + 1);
}

static int64_t fib(int64_t, const Closure *);

static int64_t after_both(const Closure *c, int64_t b) { return c->then->code(c->then, c->n + b); }

static int64_t after_first(const Closure *c, int64_t a) {
    return fib(c->n - 2, &(Closure){after_both, a, c->then});
}

static int64_t fib(int64_t n, const Closure *then) {
    return n < 2 ? then->code(then, n) : fib(n - 1, &(Closure){after_first, n, then});
}

static int64_t finish(const Closure *c, int64_t value) {
    return (c->n & 1 ? from_odd : from_even)(&(Costs){value, c->n % 3}, c->n);
}

int64_t closures(int64_t start, int64_t count) {
    int64_t total = 0;
    for (int64_t i = start; i < start + count; i++) total += fib(i % 11, &(Closure){finish, i, 0});
    return total;
}
