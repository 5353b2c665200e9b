#include "networks.h"

/* `size` has the width of the input and of each layer's output. */
double mlp(float **p, float **g, int64_t layers, const int64_t *size, int64_t n, float *images,
           const int64_t *labels) {
    size_t each = n * size[1];
    float *memory = aligned_scratch(2 * layers * each), *a[layers + 1], *d[layers + 1];
    FOR (l, layers) a[l + 1] = memory + 2 * l * each, d[l + 1] = a[l + 1] + each;
    a[0] = images, d[layers] = a[layers];
    FOR (l, layers) {
        float *y = a[l + 1];
        FOR (i, n) memcpy(y + i * size[l + 1], p[2 * l + 1], 4 * size[l + 1]);
        gemm(0, 0, n, size[l + 1], size[l], a[l], p[2 * l], 1, y);
        if (l < layers - 1)
            FOR (i, n * size[l + 1]) y[i] = y[i] > 0 ? y[i] : 0;
    }
    double total = 0;
    FOR (i, n)
        total += cross_entropy(a[layers] + i * size[layers], size[layers], labels[i], 1.f / n);
    for (int l = layers - 1; g && l >= 0; l--) {
        gemm(1, 0, size[l], size[l + 1], n, a[l], d[l + 1], 1, g[2 * l]);
        FOR (i, n)
            FOR (j, size[l + 1]) g[2 * l + 1][j] += d[l + 1][i * size[l + 1] + j];
        if (l == 0) break;
        gemm(0, 1, n, size[l], size[l + 1], d[l + 1], p[2 * l], 0, d[l]);
        FOR (i, n * size[l]) d[l][i] = a[l][i] > 0 ? d[l][i] : 0;
    }
    return total / n;
}
