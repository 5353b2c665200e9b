/* The hidden size H is given to the compiler, and an embedding has twice that. */
#include "networks.h"

/* Rows starts[s] .. starts[s + 1] are independent and of one kind: a single node each in
   post-order, or a whole level. With `defer`, each weight gradient is one GEMM at the end. */
double tree_lstm(float **p, float **g, int64_t n, const Row *rows, int64_t trees, int64_t groups,
                 const int64_t *starts, int64_t defer) {
    enum { X = 2 * H, PAD = (H + 15) / 16 * 16 };

    const int width[2] = {3 * H, 5 * H};
    int count[2] = {0, 0}, *slot = malloc(n * sizeof(int));
    FOR (t, n) slot[t] = count[rows[t].left >= 0]++;
    float *memory = aligned_scratch(n * (5 * PAD + 2 * X + 5 * H + 5));
    float (*h)[PAD] = (void *)memory, (*c)[PAD] = h + n, (*tc)[PAD] = c + n, (*dh)[PAD] = tc + n,
          (*dc)[PAD] = dh + n;
    float *inputs = (float *)(dc + n), *xs[2] = {inputs, inputs + count[0] * X},
          *dx = inputs + n * X;
    float *gates[2] = {dx + n * X, dx + n * X + count[0] * 3 * H},
          (*z)[5] = (void *)(gates[0] + n * 5 * H);
    double total = 0;
    FOR (s, groups) {
        int lo = starts[s], size = starts[s + 1] - lo, inner = rows[lo].left >= 0, m = width[inner];
        float *x = xs[inner] + slot[lo] * X, *all = gates[inner] + slot[lo] * m,
              *w = p[1 + 2 * inner];
        FOR (k, size) {
            Row r = rows[lo + k];
            if (inner)
                memcpy(x + k * X, h[r.left], 4 * H), memcpy(x + k * X + H, h[r.right], 4 * H);
            else memcpy(x + k * X, p[0] + r.word * X, 4 * X);
            memcpy(all + k * m, p[2 + 2 * inner], 4 * m);
        }
        gemm(0, 1, size, m, X, x, w, 1, all);
        FOR (k, size) {
            int t = lo + k;
            Row r = rows[t];
            float *a = all + k * m;
            FOR (j, 2 * H) a[j] = sigmoid(a[j]);
            FOR (j, H) a[2 * H + j] = tanh_(a[2 * H + j]);
            FOR (j, H) c[t][j] = a[j] * a[2 * H + j];
            FOR (j, PAD - H) c[t][H + j] = 0;
            if (inner) {
                FOR (j, 2 * H) a[3 * H + j] = sigmoid(a[3 * H + j]);
                FOR (j, H) c[t][j] += a[3 * H + j] * c[r.left][j] + a[4 * H + j] * c[r.right][j];
            }
            FOR (j, PAD) tc[t][j] = tanh_(c[t][j]);
            FOR (j, H) h[t][j] = a[H + j] * tc[t][j];
            total += classify(H, h[t], p[5], p[6], z[t], r.label, 1.f / trees);
        }
    }
    if (g) memset(dh, 0, 4 * 2 * PAD * n);
    for (int s = groups - 1; g && s >= 0; s--) {
        int lo = starts[s], size = starts[s + 1] - lo, inner = rows[lo].left >= 0, m = width[inner];
        float *x = xs[inner] + slot[lo] * X, *all = gates[inner] + slot[lo] * m,
              *w = p[1 + 2 * inner];
        FOR (k, size) { /* gates are overwritten by their adjoints */
            int t = lo + k;
            Row r = rows[t];
            float *a = all + k * m, d[H];
            classify_back(H, h[t], p[5], z[t], dh[t], g[5], g[6]);
#pragma omp simd
            FOR (j, H) {
                float i = a[j], o = a[H + j], u = a[2 * H + j], y = tc[t][j];
                d[j] = dc[t][j] + dh[t][j] * o * (1 - y * y);
                a[j] = d[j] * u * i * (1 - i);
                a[H + j] = dh[t][j] * y * o * (1 - o);
                a[2 * H + j] = d[j] * i * (1 - u * u);
            }
            FOR (side, 2 * inner) {
                int child = side ? r.right : r.left;
                float *f = a + (3 + side) * H;
#pragma omp simd
                FOR (j, H) {
                    dc[child][j] = d[j] * f[j];
                    f[j] = d[j] * c[child][j] * f[j] * (1 - f[j]);
                }
            }
            FOR (j, m) g[2 + 2 * inner][j] += a[j];
        }
        gemm(0, 0, size, X, m, all, w, 0, dx);
        FOR (k, size) {
            Row r = rows[lo + k];
            if (!defer) gemm(1, 0, m, X, 1, all + k * m, x + k * X, 1, g[1 + 2 * inner]);
            if (inner)
                memcpy(dh[r.left], dx + k * X, 4 * H), memcpy(dh[r.right], dx + k * X + H, 4 * H);
            else
                FOR (j, X) g[0][r.word * X + j] += dx[k * X + j];
        }
    }
    if (g && defer)
        FOR (k, 2) gemm(1, 0, width[k], X, count[k], gates[k], xs[k], 1, g[1 + 2 * k]);
    free(slot);
    return total / trees;
}
