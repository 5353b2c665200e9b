/* For the float32 networks, whose `p` and `g` are tables of arrays. */
#include "common.h"

typedef struct {
    int64_t label, word, left, right, height;
} Row;

/* SciPy's BLAS, which letrec uses too. The caller fills these in. */
typedef void Gemm(const char *, const char *, int *, int *, int *, float *, const float *, int *,
                  const float *, int *, float *, float *, int *);
typedef void Gemv(const char *, int *, int *, float *, const float *, int *, const float *, int *,
                  float *, float *, int *);
typedef void Ger(int *, int *, float *, const float *, int *, const float *, int *, float *, int *);
Gemm *blas_sgemm;
Gemv *blas_sgemv;
Ger *blas_sger;

/* c (m by n) = a b + beta c, where either factor may be stored transposed. */
static void gemm(int ta, int tb, int m, int n, int k, const float *a, const float *b, float beta,
                 float *c) {
    int lda = ta ? m : k, ldb = tb ? k : n, step = 1;
    float one = 1;
    if (m == 1)
        blas_sgemv(tb ? "T" : "N", &ldb, tb ? &n : &k, &one, b, &ldb, a, &step, &beta, c, &step);
    else if (k == 1 && beta == 1) blas_sger(&n, &m, &one, b, &step, a, &step, c, &n);
    else
        blas_sgemm(tb ? "T" : "N", ta ? "T" : "N", &n, &m, &k, &one, b, &ldb, a, &lda, &beta, c,
                   &n);
}

static float *aligned_scratch(size_t count) {
    return (float *)(((uintptr_t)scratch(4 * count + 64) + 63) / 64 * 64);
}

/* Inline, so that loops over it vectorise. The error is about 1e-7. */
static inline float exp_(float x) {
    x = x < -80.f ? -80.f : x;
    x = x > 80.f ? 80.f : x;
    float k = rintf(x * 1.44269504f), r = fmaf(k, -0.69314718f, x);

    union {
        int32_t i;
        float f;
    } two = {((int32_t)k + 127) << 23};

    return two.f *
           (1 + r * (1 + r * (.5f +
                              r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720)))))));
}

static inline float tanh_(float x) { return 2 / (1 + exp_(-2 * x)) - 1; }

static inline float sigmoid(float x) { return 1 / (1 + exp_(-x)); }

/* Returns the loss and replaces the logits by their adjoint. */
static inline float cross_entropy(float *z, int n, int label, float scale) {
    float top = z[0], total = 0, picked = z[label];
    FOR (k, n) top = z[k] > top ? z[k] : top;
    FOR (k, n) total += z[k] = expf(z[k] - top);
    FOR (k, n) z[k] = scale * (z[k] / total - (k == label));
    return logf(total) + top - picked;
}

static inline float classify(int n, const float *h, const float *w, const float *b, float *z,
                             int label, float scale) {
    FOR (k, 5) {
        float s = 0;
        FOR (j, n) s += w[k * n + j] * h[j];
        z[k] = s + b[k];
    }
    return cross_entropy(z, 5, label, scale);
}

static inline void classify_back(int n, const float *restrict h, const float *restrict w,
                                 const float *restrict z, float *restrict dh, float *restrict dw,
                                 float *restrict db) {
    FOR (k, 5) {
        db[k] += z[k];
        FOR (j, n) {
            dh[j] += z[k] * w[k * n + j];
            dw[k * n + j] += z[k] * h[j];
        }
    }
}
