/* Reverse mode over a tape, through the step-size controller too. */
#include "common.h"

typedef double V2 __attribute__((vector_size(16), aligned(8)));

static inline V2 rates(const double *p, V2 y) {
    return (V2){y[0] * (p[0] - p[1] * y[1]), y[1] * (p[3] * y[0] - p[2])};
}

static inline V2 rates_back(const double *p, double *g, V2 y, V2 d) {
    double both = y[0] * y[1];
    g[0] += d[0] * y[0], g[1] -= d[0] * both, g[2] -= d[1] * y[1], g[3] += d[1] * both;
    return (V2){d[0] * (p[0] - p[1] * y[1]) + d[1] * p[3] * y[1],
                d[1] * (p[3] * y[0] - p[2]) - d[0] * p[1] * y[0]};
}

static inline double dot2(V2 a, V2 b) { return a[0] * b[0] + a[1] * b[1]; }

double adaptive_ode(const double *p, double *g, const V2 *y0, int64_t n, const V2 *observed,
                    double span, double tol) {
    typedef struct {
        V2 y, k1, k2, k3, next, e;
        double h, error, factor;
        int clipped;
    } Step;

    Step *tape = 0;
    int used = 0, ends[n + 1];
    V2 y = *y0, residual[n];
    double total = 0;
    ends[0] = 0;
    FOR (i, n) {
        V2 k1 = rates(p, y);
        for (double remaining = span, h = 0.1; remaining > 0;) {
            int clipped = remaining < h;
            if (clipped) h = remaining;
            V2 k2 = rates(p, y + h / 2 * k1), k3 = rates(p, y + 3 * h / 4 * k2);
            V2 next = y + h / 9 * (2 * k1 + 3 * k2 + 4 * k3), k4 = rates(p, next);
            V2 e = h / 72 * (6 * k2 + 8 * k3 - 5 * k1 - 9 * k4);
            double error = sqrt(dot2(e, e)) / tol, factor = 0.9 * pow(error + 1e-12, -1. / 3);
            factor = factor > 5 ? 5 : factor < 0.2 ? 0.2 : factor;
            if (g) {
                tape = scratch((used + 1) * sizeof(Step));
                tape[used++] = (Step){y, k1, k2, k3, next, e, h, error, factor, clipped};
            }
            if (error <= 1) remaining -= h, y = next, k1 = k4;
            h *= factor;
        }
        ends[i + 1] = used, residual[i] = y - observed[i];
        total += dot2(residual[i], residual[i]);
    }
    V2 dy = {0}, zero = {0};
    for (int i = n - 1; g && i >= 0; i--) {
        V2 d1 = zero;
        double dh = 0, dremaining = 0;
        dy += 2 * residual[i];
        for (Step *s = tape + ends[i + 1]; s-- > tape + ends[i];) {
            double h = s->h, derror = 0;
            if (s->factor > 0.2 && s->factor < 5)
                derror = -dh * h * s->factor / (3 * (s->error + 1e-12));
            dh *= s->factor;
            V2 dnext = zero, d4 = zero, de = derror ? derror / (s->error * tol * tol) * s->e : zero;
            if (s->error <= 1) dh -= dremaining, dnext = dy, d4 = d1, dy = d1 = zero;
            dh += dot2(de, s->e) / h;
            de *= h / 72;
            dnext += rates_back(p, g, s->next, d4 - 9 * de);
            dh += dot2(dnext, 2 * s->k1 + 3 * s->k2 + 4 * s->k3) / 9;
            V2 a3 = rates_back(p, g, s->y + 3 * h / 4 * s->k2, 8 * de + 4 * h / 9 * dnext);
            V2 a2 = rates_back(p, g, s->y + h / 2 * s->k1, 6 * de + h / 3 * dnext + 3 * h / 4 * a3);
            dh += 0.75 * dot2(a3, s->k2) + 0.5 * dot2(a2, s->k1);
            d1 += 2 * h / 9 * dnext - 5 * de + h / 2 * a2;
            dy += dnext + a3 + a2;
            if (s->clipped) dremaining += dh, dh = 0;
        }
        dy += rates_back(p, g, tape[ends[i]].y, d1);
    }
    return total;
}
