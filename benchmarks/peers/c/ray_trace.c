/* Each pixel is reversed as soon as it is traced. A sphere is 8 doubles
   (center, radius, color, mirror); the light and the sky follow the last one. */
#include "common.h"

typedef double V3 __attribute__((vector_size(32))); /* the fourth lane is zero */

static inline V3 load(const double *a) { return (V3){a[0], a[1], a[2]}; }

static inline void add(double *a, V3 v) {
    FOR (k, 3) a[k] += v[k];
}

static inline double dot(V3 a, V3 b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

double ray_trace(const double *p, double *g, int64_t spheres, int64_t height, int64_t width,
                 const double *target) {
    struct {
        V3 origin, direction, normal, light;
        double t, length, cosine, weight;
        int at;
    } path[4], *q;

    const int lamp = 8 * spheres, sky = lamp + 3;
    double total = 0;
    FOR (i, height)
        FOR (j, width) {
            V3 origin = {0}, color = {0},
               direction = {(j + .5) / width - .5, .5 - (i + .5) / height, 1};
            direction /= sqrt(dot(direction, direction));
            double weight = 1;
            int hits = 0;
            for (; hits < 4; hits++) {
                double distance = INFINITY;
                int at = -1;
                FOR (k, spheres) {
                    V3 offset = origin - load(p + 8 * k);
                    double b = dot(offset, direction),
                           square = b * b - dot(offset, offset) + p[8 * k + 3] * p[8 * k + 3];
                    if (square <= 0) continue;
                    double t = -b - sqrt(square);
                    if (t > 1e-6 && t < distance) distance = t, at = 8 * k;
                }
                if (at < 0) {
                    color += weight * load(p + sky);
                    break;
                }
                V3 point = origin + distance * direction,
                   normal = (point - load(p + at)) / p[at + 3];
                V3 light = load(p + lamp) - point;
                double length = sqrt(dot(light, light)), cosine = dot(normal, light /= length);
                if (cosine < 0) cosine = 0;
                if (g)
                    path[hits] = (typeof(*q)){origin, direction, normal, light, distance,
                                              length, cosine,    weight, at};
                color += weight * (0.1 + cosine) * load(p + at + 4);
                weight *= p[at + 7], origin = point,
                                     direction -= 2 * dot(direction, normal) * normal;
            }
            V3 residual = color - load(target + 3 * (i * width + j));
            total += dot(residual, residual);
            if (!g) continue;
            V3 dcolor = 2. / (height * width) * residual, tail = {0}, dpoint = {0}, dray = {0};
            if (hits < 4) tail = load(p + sky), add(g + sky, weight * dcolor);
            for (q = path + hits; q-- > path;) {
                const double *s = p + q->at;
                double *ds = g + q->at, dshade = q->weight * dot(dcolor, load(s + 4)),
                       along = dot(dray, q->normal);
                add(ds + 4, q->weight * (0.1 + q->cosine) * dcolor);
                ds[7] += q->weight * dot(dcolor, tail);
                tail = (0.1 + q->cosine) * load(s + 4) + s[7] * tail;
                V3 dnormal = -2 * (dot(q->direction, q->normal) * dray + along * q->direction);
                dray -= 2 * along * q->normal;
                if (q->cosine > 0) {
                    V3 dlight = dshade / q->length * (q->normal - q->cosine * q->light);
                    dnormal += dshade * q->light, dpoint -= dlight, add(g + lamp, dlight);
                }
                dnormal /= s[3];
                dpoint += dnormal;
                V3 offset = q->origin - load(s);
                double b = dot(offset, q->direction), dt = dot(dpoint, q->direction);
                double dsquare = dt / (2 * (q->t + b)), db = 2 * b * dsquare - dt;
                V3 doffset = db * q->direction - 2 * dsquare * offset;
                ds[3] += 2 * s[3] * dsquare - dot(dnormal, q->normal);
                add(ds, -dnormal - doffset);
                dray += q->t * dpoint + db * offset, dpoint += doffset;
            }
        }
    return total / (height * width);
}
