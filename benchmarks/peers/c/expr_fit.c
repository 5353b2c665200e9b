/* A recursive interpreter, one point at a time. */
#include "common.h"

typedef struct {
    int64_t op, a, b, c;
} Op;

typedef struct {
    const Op *ops;
    const double *constants;
    double *g, *values, x;
} Walk;

enum { VAR, CONST, ADD, MUL, SIN, IF };

static double evaluate(Walk *w, int k) {
    const Op *e = w->ops + k;
    switch (e->op) {
    case VAR: return w->values[k] = w->x;
    case CONST: return w->values[k] = w->constants[e->a];
    case ADD: return w->values[k] = evaluate(w, e->a) + evaluate(w, e->b);
    case MUL: return w->values[k] = evaluate(w, e->a) * evaluate(w, e->b);
    case SIN: return w->values[k] = sin(evaluate(w, e->a));
    default: return w->values[k] = evaluate(w, evaluate(w, e->a) > 0 ? e->b : e->c);
    }
}

static void evaluate_back(Walk *w, int k, double d) {
    const Op *e = w->ops + k;
    switch (e->op) {
    case CONST: w->g[e->a] += d; break;
    case ADD: evaluate_back(w, e->a, d), evaluate_back(w, e->b, d); break;
    case MUL:
        evaluate_back(w, e->a, d * w->values[e->b]), evaluate_back(w, e->b, d * w->values[e->a]);
        break;
    case SIN: evaluate_back(w, e->a, d * cos(w->values[e->a])); break;
    case IF: evaluate_back(w, w->values[e->a] > 0 ? e->b : e->c, d);
    }
}

double expr_fit(const double *p, double *g, int64_t size, const Op *ops, int64_t n,
                const double *xs, const double *ys) {
    double values[size], total = 0;
    FOR (i, n) {
        Walk w = {ops, p, g, values, xs[i]};
        double residual = evaluate(&w, size - 1) - ys[i];
        total += residual * residual;
        if (g) evaluate_back(&w, size - 1, 2 * residual / n);
    }
    return total / n;
}
