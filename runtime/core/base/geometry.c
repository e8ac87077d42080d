#include "base/geometry.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

typedef double Point __attribute__((vector_size(16)));

static Point point_at(const float *shape, int k) { return (Point){shape[2 * k], shape[2 * k + 1]}; }

/* One pass, whose sums are taken around the first known points so that little cancels. */
Similarity lmk_fit_similarity(const float *source, const float *target, int count) {
    int first = 0, known = 0;
    while (first < count && isnan(source[2 * first] + target[2 * first])) first++;
    if (first >= count) return (Similarity){NAN, NAN, NAN, NAN};
    Point from_origin = point_at(source, first), to_origin = point_at(target, first);
    Point from = {0}, to = {0}, along = {0}, across = {0}, squares = {0};
    for (int k = first; k < count; k++) {
        if (isnan(source[2 * k] + target[2 * k])) continue;
        Point p = point_at(source, k) - from_origin, q = point_at(target, k) - to_origin;
        known++, from += p, to += q, along += p * q, across += p * (Point){q[1], q[0]}, squares += p * p;
    }
    Point centre = from / (double)known;
    along -= centre * to, across -= centre * (Point){to[1], to[0]}, squares -= centre * from;
    double spread = squares[0] + squares[1], a = (along[0] + along[1]) / spread, b = (across[0] - across[1]) / spread;
    from = from_origin + centre, to = to_origin + to / (double)known;
    return (Similarity){a, b, to[0] - a * from[0] + b * from[1], to[1] - b * from[0] - a * from[1]};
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
