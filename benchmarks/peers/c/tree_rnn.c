/* The hidden size H is given to the compiler. */
#include "networks.h"

double tree_rnn(float **p, float **g, int64_t n, const Row *rows, int64_t trees) {
    float *memory = aligned_scratch(n * (2 * H + 5)), wt[2 * H][H], x[2 * H];
    float (*h)[H] = (void *)memory, (*dh)[H] = h + n, (*z)[5] = (void *)(dh + n);
    double total = 0;
    FOR (i, H)
        FOR (j, 2 * H) wt[j][i] = p[1][i * 2 * H + j];
    FOR (t, n) {
        Row r = rows[t];
        if (r.left < 0) memcpy(h[t], p[0] + r.word * H, 4 * H);
        else {
            float a[H], b[H] = {0};
            memcpy(a, p[2], 4 * H);
            FOR (j, H) {
                float xl = h[r.left][j], xr = h[r.right][j];
#pragma omp simd
                FOR (i, H) {
                    a[i] += wt[j][i] * xl;
                    b[i] += wt[H + j][i] * xr;
                }
            }
#pragma omp simd
            FOR (i, H) h[t][i] = tanh_(a[i] + b[i]);
        }
        total += classify(H, h[t], p[3], p[4], z[t], r.label, 1.f / trees);
    }
    if (g) {
        memset(dh, 0, 4 * H * n);
        float *restrict dw = g[1], *restrict w = p[1];
        for (int t = n - 1; t >= 0; t--) {
            Row r = rows[t];
            classify_back(H, h[t], p[3], z[t], dh[t], g[3], g[4]);
            if (r.left < 0) {
                FOR (j, H) g[0][r.word * H + j] += dh[t][j];
                continue;
            }
            float a[H], dx[2 * H] = {0};
            FOR (i, H) g[2][i] += a[i] = dh[t][i] * (1 - h[t][i] * h[t][i]);
            memcpy(x, h[r.left], 4 * H), memcpy(x + H, h[r.right], 4 * H);
            FOR (i, H) {
#pragma omp simd
                FOR (j, 2 * H) {
                    dx[j] += a[i] * w[i * 2 * H + j];
                    dw[i * 2 * H + j] += a[i] * x[j];
                }
            }
            memcpy(dh[r.left], dx, 4 * H), memcpy(dh[r.right], dx + H, 4 * H);
        }
    }
    return total / trees;
}
