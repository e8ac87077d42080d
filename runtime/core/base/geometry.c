#include "base/geometry.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

Similarity lmk_fit_similarity(const float *source, const float *target, int count) {
    double u = 0, v = 0, x = 0, y = 0, known = 0;
    for (int k = 0; k < count; k++) {
        if (isnan(source[2 * k] + target[2 * k])) continue;
        known++, u += source[2 * k], v += source[2 * k + 1];
        x += target[2 * k], y += target[2 * k + 1];
    }
    u /= known, v /= known, x /= known, y /= known;
    double a = 0, b = 0, spread = 0;
    for (int k = 0; k < count; k++) {
        double du = source[2 * k] - u, dv = source[2 * k + 1] - v, dx = target[2 * k] - x, dy = target[2 * k + 1] - y;
        if (!isnan(du + dx)) a += du * dx + dv * dy, b += du * dy - dv * dx, spread += du * du + dv * dv;
    }
    a /= spread, b /= spread;
    return (Similarity){a, b, x - a * u + b * v, y - b * u - a * v};
}

Similarity lmk_compose(Similarity outer, Similarity inner) {
    return (Similarity){outer.a * inner.a - outer.b * inner.b, outer.b * inner.a + outer.a * inner.b,
                        outer.a * inner.x - outer.b * inner.y + outer.x,
                        outer.b * inner.x + outer.a * inner.y + outer.y};
}

Similarity lmk_invert(Similarity map) {
    double area = map.a * map.a + map.b * map.b, a = map.a / area, b = -map.b / area;
    return (Similarity){a, b, b * map.y - a * map.x, -b * map.x - a * map.y};
}

double lmk_scale_of(Similarity map) { return sqrt(map.a * map.a + map.b * map.b); }

void lmk_transform(Similarity map, const float *shape, int count, float *moved) {
    for (int k = 0; k < count; k++) {
        double u = shape[2 * k], v = shape[2 * k + 1];
        moved[2 * k] = (float)(map.a * u - map.b * v + map.x);
        moved[2 * k + 1] = (float)(map.b * u + map.a * v + map.y);
    }
}

static float length(float x, float y) { return sqrtf(x * x + y * y); }

double lmk_mean_length(const float *vectors, int count) {
    double total = 0;
    for (int k = 0; k < count; k++) total += length(vectors[2 * k], vectors[2 * k + 1]);
    return total / count;
}

double lmk_mean_distance(const float *shape, const float *other, int count) {
    double total = 0;
    for (int k = 0; k < count; k++) total += length(shape[2 * k] - other[2 * k], shape[2 * k + 1] - other[2 * k + 1]);
    return total / count;
}

double lmk_box_side(Box box) {
    double width = (double)box.x1 - box.x0, height = (double)box.y1 - box.y0;
    return width > 0 && height > 0 ? sqrt(width * height) : NAN;
}

Box lmk_box_around(double x, double y, double side, double aspect) {
    double across = side * sqrt(aspect) / 2, down = side / sqrt(aspect) / 2;
    return (Box){(float)(x - across), (float)(y - down), (float)(x + across), (float)(y + down)};
}

Similarity lmk_box_pose(Box box, double roll) {
    double side = lmk_box_side(box);
    return (Similarity){side * cos(roll), side * sin(roll), ((double)box.x0 + box.x1) / 2,
                        ((double)box.y0 + box.y1) / 2};
}

Box lmk_whole_image_box(int width, int height) {
    return (Box){-0.5f, -0.5f, (float)width - 0.5f, (float)height - 0.5f};
}

static float shared_length(float low, float high, float other_low, float other_high) {
    float shared = (high < other_high ? high : other_high) - (low > other_low ? low : other_low);
    return shared > 0 ? shared : 0;
}

static float area(Box box) { return (box.x1 - box.x0) * (box.y1 - box.y0); }

float lmk_overlap(Box box, Box other) {
    float shared =
        shared_length(box.x0, box.x1, other.x0, other.x1) * shared_length(box.y0, box.y1, other.y0, other.y1);
    return shared / (area(box) + area(other) - shared);
}

static int better_first(const void *first, const void *second) {
    const ScoredBox *a = first, *b = second;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

void lmk_sort_best_first(ScoredBox *boxes, size_t count) {
    if (count > 1) qsort(boxes, count, sizeof *boxes, better_first);
}

size_t lmk_nms(ScoredBox *boxes, size_t count, float overlap) {
    lmk_sort_best_first(boxes, count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool beaten = false;
        for (size_t j = 0; j < kept && !beaten; j++) beaten = lmk_overlap(boxes[i].box, boxes[j].box) > overlap;
        if (!beaten) boxes[kept++] = boxes[i];
    }
    return kept;
}
