/* The forward pass saves three weights per cell. */
#include "common.h"

double soft_dtw(const double *x, double *g, int64_t n, int64_t m, const double *y, double gamma) {
    double (*table)[m + 1] = scratch(8 * ((n + 1) * (m + 1) + 3 * n * m)),
                        (*weights)[m][3] = (void *)(table + n + 1);
    FOR (i, n + 1)
        FOR (j, m + 1) table[i][j] = INFINITY;
    table[0][0] = 0;
    FOR (i, n)
        FOR (j, m) {
            double a = table[i][j], b = table[i][j + 1], c = table[i + 1][j], low = a < b ? a : b;
            low = c < low ? c : low;
            a = exp((low - a) / gamma), b = exp((low - b) / gamma), c = exp((low - c) / gamma);
            double total = a + b + c, r = 1 / total;
            table[i + 1][j + 1] = (x[i] - y[j]) * (x[i] - y[j]) + (low - gamma * log(total));
            if (g) weights[i][j][0] = a * r, weights[i][j][1] = b * r, weights[i][j][2] = c * r;
        }
    double value = table[n][m];
    if (!g) return value;
    FOR (i, n + 1)
        FOR (j, m + 1) table[i][j] = 0;
    table[n][m] = 1;
    for (int i = n - 1; i >= 0; i--)
        for (int j = m - 1; j >= 0; j--) {
            double d = table[i + 1][j + 1], *w = weights[i][j];
            g[i] += 2 * d * (x[i] - y[j]);
            table[i][j] += d * w[0], table[i][j + 1] += d * w[1], table[i + 1][j] += d * w[2];
        }
    return value;
}
