/* The gradient version integrates the value and five partials together. */
#include "common.h"

typedef double V8 __attribute__((vector_size(64)));

static inline double plain(const double *p, double x) {
    return p[0] * exp(-p[1] * x) * sin(p[2] * x) + p[4] / ((x - p[3]) * (x - p[3]) + p[4] * p[4]);
}

static inline V8 partials(const double *p, double x) {
    double s, c, e = exp(-p[1] * x), u = x - p[3], q = 1 / (u * u + p[4] * p[4]), wave;
    sincos(p[2] * x, &s, &c);
    wave = p[0] * e * s;
    return (V8){wave + p[4] * q,
                e * s,
                -x * wave,
                p[0] * e * c * x,
                2 * p[4] * u * q * q,
                q - 2 * p[4] * p[4] * q * q};
}

#define SIMPSON(T, f, VALUE)                                                                       \
    static T refine_##f(const double *p, double a, double b, T fa, T fm, T fb, T whole,            \
                        double tol) {                                                              \
        double m = (a + b) / 2;                                                                    \
        T fl = f(p, (a + m) / 2), fr = f(p, (m + b) / 2);                                          \
        T left = (m - a) / 6 * (fa + 4 * fl + fm), right = (b - m) / 6 * (fm + 4 * fr + fb);       \
        T change = left + right - whole;                                                           \
        if (fabs(VALUE) <= 15 * tol) return left + right + change / 15;                            \
        return refine_##f(p, a, m, fa, fl, fm, left, tol / 2) +                                    \
               refine_##f(p, m, b, fm, fr, fb, right, tol / 2);                                    \
    }                                                                                              \
    static T integrate_##f(const double *p, double lo, double hi, double tol) {                    \
        T fa = f(p, lo), fm = f(p, (lo + hi) / 2), fb = f(p, hi);                                  \
        return refine_##f(p, lo, hi, fa, fm, fb, (hi - lo) / 6 * (fa + 4 * fm + fb), tol);         \
    }
SIMPSON(double, plain, change)
SIMPSON(V8, partials, change[0])

double adaptive_quad(const double *p, double *g, double lo, double hi, double tol) {
    if (!g) return integrate_plain(p, lo, hi, tol);
    V8 result = integrate_partials(p, lo, hi, tol);
    FOR (k, 5) g[k] = result[k + 1];
    return result[0];
}
