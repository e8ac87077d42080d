/* lmk: landmarks from images, on a CPU, with nothing but the C library.
 *
 * Coordinates are (x, y) in pixels, with an integer at a pixel's centre. A box is x0, y0, x1, y1. K is the number of
 * a model's landmarks. You own every buffer, and no call keeps a pointer to one.
 *
 * There is no global state, and no thread is started. Any number of threads may use one model at once, also after a
 * fork; to use several cores, give each a part of the batch. A tracker serves one thread at a time.
 */
#ifndef LMK_H
#define LMK_H

#include <stddef.h>
#include <stdint.h>

#ifndef LMK_API
#define LMK_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors. A call that can fail returns a status, and explains a failure in `error`, which may be NULL. */

typedef enum {
    LMK_OK = 0,
    LMK_BAD_ARGUMENT = 1,
    LMK_OUT_OF_MEMORY = 2,
    LMK_DAMAGED = 3,       /* the bytes are no model file, or a broken one */
    LMK_NEWER_VERSION = 4, /* the file's format is newer than this library */
    LMK_UNSUPPORTED = 5,   /* the model has a part that only the Python package lmk runs */
} lmk_status;

typedef struct {
    char message[256]; /* one line of ASCII */
} lmk_error;

/* ---- Models */

typedef struct lmk_model lmk_model;

/* Instruction sets. All give the same points to within 0.05 pixels; only tests need any but the first. */
typedef enum {
    LMK_CPU_BEST = 0,
    LMK_CPU_BASELINE = 1, /* what every processor of the platform has: SSE2, NEON, or WebAssembly's SIMD */
    LMK_CPU_AVX2 = 2,
    LMK_CPU_AVX512_VNNI = 3,
} lmk_cpu;

/* Read a model file's bytes, which you may free afterwards. A `cpu` that this processor lacks is a bad argument. */
LMK_API lmk_status lmk_model_load(const void *bytes, size_t size, lmk_cpu cpu, lmk_model **model, lmk_error *error);
LMK_API void lmk_model_free(lmk_model *model);

LMK_API int32_t lmk_model_landmarks(const lmk_model *model);    /* K */
LMK_API int32_t lmk_model_has_depths(const lmk_model *model);   /* whether its points are 3-D, as face478's are */
LMK_API int32_t lmk_model_has_locator(const lmk_model *model);  /* whether it finds instances by itself */
LMK_API int32_t lmk_model_whole_image(const lmk_model *model);  /* whether it was trained without boxes */
LMK_API int32_t lmk_model_lacks_search(const lmk_model *model); /* whether it has a pose search, which needs Python */
LMK_API const char *lmk_model_metadata(const lmk_model *model); /* JSON: the scheme, parts, origin and terms */
LMK_API const char *lmk_model_cpu(const lmk_model *model);      /* "avx2", "avx512-vnni", "sse2", "neon" or "simd128" */

/* ---- Images are read where they lie. */

typedef enum { LMK_UINT8 = 0, LMK_FLOAT32 = 1 /* from 0 to 1 */ } lmk_type;
/* With alpha, the picture is laid on white. Where a fourth channel is only padding, use LMK_RGB or LMK_BGR. */
typedef enum { LMK_GREY = 0, LMK_RGB = 1, LMK_BGR = 2, LMK_RGBA = 3, LMK_BGRA = 4 } lmk_colour;

/* Strides are in bytes, and may be negative. For W x H pixels of uint8, the three strides are:
 *     grey            W, 1, 0            RGBA or BGRA    4 W, 4, 1
 *     RGB or BGR    3 W, 3, 1            planar            W, 1, W H
 */
typedef struct {
    const void *pixels;    /* the first channel of the top left pixel */
    int32_t width, height; /* from 1 to 1,048,576 */
    int32_t type;          /* lmk_type */
    int32_t colour;        /* lmk_colour */
    ptrdiff_t row_stride, pixel_stride, channel_stride;
} lmk_image;

/* ---- Predicting */

/* Where a call writes n instances. Leave NULL what you do not want. An estimate that a model lacks is NaN. */
typedef struct {
    float *points;     /* (n, K, 2) */
    float *boxes;      /* (n, 4) */
    float *scores;     /* (n), from 0 to 1: is the object there? */
    float *errors;     /* (n, K), expected, in pixels */
    float *visibility; /* (n, K), from 0 to 1: can this point be seen? */
    float *depths;     /* (n, K), in pixels, away from the camera, with a mean of 0 */
} lmk_results;

/* The landmarks in `count` boxes. Box i lies in images[image_index[i]], or in images[i] if there is no index.
 *
 * With `starts`, (count, K, 2), each fit begins from the place, size and roll of those points. `boxes` then only give
 * the size for a model of too few landmarks to tell it, and may otherwise be NULL. With neither boxes nor starts, each
 * box is its whole image. A box that is empty or not finite gives NaN. The results' boxes are the given ones; after
 * `starts`, they frame the points that were found.
 */
LMK_API lmk_status lmk_predict(const lmk_model *model, const lmk_image *images, size_t image_count,
                               const int32_t *image_index, const float *boxes, const float *starts, size_t count,
                               const lmk_results *results, lmk_error *error);

/* The landmarks in `count` boxes of one image, whichever way up each instance is. It costs five fits a box. */
LMK_API lmk_status lmk_predict_any_rotation(const lmk_model *model, const lmk_image *image, const float *boxes,
                                            size_t count, const lmk_results *results, lmk_error *error);

/* Which rolls to look for. Upright is up to about 60 degrees either way, or 30 with a boosted locator. */
typedef enum { LMK_UPRIGHT = 0, LMK_ANY_ROTATION = 1 } lmk_rotation;

/* Fill it with lmk_default_options, then change what you need. */
typedef struct {
    float min_size;       /* the least side to look for, from 12 up. 0, the default, goes by the size of the image */
    float threshold;      /* the least score to keep: 0.5 */
    int32_t max_count;    /* the most instances to keep. 0, the default, is all */
    float smoothing;      /* how hard a tracker holds points still, from 0 (off) to 100: 1 */
    int32_t search_every; /* frames between a tracker's searches for new instances: 5 */
    int32_t rotation;     /* lmk_rotation: LMK_UPRIGHT */
} lmk_options;

LMK_API void lmk_default_options(lmk_options *options);

/* Every instance in an image, best first. NULL `options` are the defaults. `count` becomes the number found, of which
 * the first `capacity` are written. A model with no locator takes the whole image if it was trained so, or else fails.
 * One that lacks its pose search finds nothing where a specimen is not lined up, and refuses LMK_ANY_ROTATION.
 */
LMK_API lmk_status lmk_detect(const lmk_model *model, const lmk_image *image, const lmk_options *options,
                              const lmk_results *results, size_t capacity, size_t *count, lmk_error *error);

/* ---- Tracking starts each frame from the last one's points, and keeps an id for each instance: through a gap of half
 * a second, but not through a cut. */

typedef struct lmk_tracker lmk_tracker;

/* The model must outlive the tracker. */
LMK_API lmk_status lmk_tracker_new(const lmk_model *model, const lmk_options *options, lmk_tracker **tracker,
                                   lmk_error *error);
LMK_API void lmk_tracker_free(lmk_tracker *tracker);
LMK_API void lmk_tracker_reset(lmk_tracker *tracker); /* for another video; ids start from 0 again */

/* Take the next frame. `count` becomes the number of instances in it. A failure leaves the tracker as it was.
 *
 * `time` is in seconds and never goes back; with NAN, frames are a thirtieth of a second apart. Unless `boxes` is NULL,
 * they are your own `box_count` detections, perhaps none, and the instances are those, in your order.
 */
LMK_API lmk_status lmk_tracker_update(lmk_tracker *tracker, const lmk_image *frame, double time, const float *boxes,
                                      size_t box_count, size_t *count, lmk_error *error);

/* The last frame's `count` instances, oldest first, and their ids, which count from 0. `ids` may be NULL. */
LMK_API void lmk_tracker_results(const lmk_tracker *tracker, const lmk_results *results, int64_t *ids);

/* ---- Alignment cuts a crop in which the landmarks lie where a template has them. */

typedef enum {
    LMK_TEMPLATE_ARCFACE = 0, /* for faces of 478, 68, 9 or 5 points */
    LMK_TEMPLATE_DLIB = 1,    /* for faces of 478 or 68 points */
    LMK_TEMPLATE_OWN = 2,
} lmk_template;

/* One instance's crop, of `size` pixels from 1 to 4,096. Outside the image is black.
 *
 * Your own template is `places`, (place_count, 2), in the crop: one for each of the points, with NaN for those to
 * ignore, or for a face the five of ArcFace. `crop` becomes (size, size, channels), with the image's type and colours
 * but no alpha, and `transform` the 2 x 3 map from the image to the crop. Either may be NULL.
 */
LMK_API lmk_status lmk_align(const lmk_image *image, const float *points, int32_t point_count, lmk_template kind,
                             const float *places, int32_t place_count, int32_t size, void *crop, float *transform,
                             lmk_error *error);

/* ---- Measuring `count` faces, whose `points` are (count, 68, 2). Left and right are the image's, for an upright face.
 */

/* The 68 among a face's 478, for the calls below. A point has `width` numbers: 2 for its place, or 1 for its depth or
 * its visibility. The jaw's points stay on the jaw, and so leave the outline of a turned head.
 */
LMK_API void lmk_face68_of_478(const float *values, int32_t width, size_t count, float *face68);

/* `angles` become (count, 3): yaw, pitch and roll in degrees, positive toward the image's right, upward, and clockwise.
 * A head that looks into the camera is pitched, then yawed, then rolled, each time about the camera's axes. Points that
 * are not finite are left out, and a face with too few others gives NaN.
 */
LMK_API void lmk_head_pose(const float *points, size_t count, float *angles);

/* `openness` becomes (count, 2), for the left eye and the right: the gap between the lids over the eye's width, as seen
 * from the front. It is 0 when shut, about 0.3 when open, and NaN where a lid is, or for a profile's far eye.
 */
LMK_API void lmk_eye_openness(const float *points, size_t count, float *openness);

/* The same, and NaN too for an eye that the (count, 68) `visibility` calls hidden. That may be NULL. */
LMK_API void lmk_visible_eye_openness(const float *points, const float *visibility, size_t count, float *openness);

/* `five` become (count, 5, 2), as ArcFace takes them: the left and right eye's centre, the nose tip, and the left and
 * right corner of the mouth. These faces may have 478, 68, 9 or 5 points.
 */
LMK_API lmk_status lmk_five_points(const float *points, int32_t point_count, size_t count, float *five,
                                   lmk_error *error);

/* ---- The 478 points of face478. */

enum { LMK_BLENDSHAPES = 52 };

/* `coefficients` become (count, 52): how far each face makes each of ARKit's movements, from 0 to 1. `points` are
 * (count, 478, 2), and `depths` (count, 478). A face gives NaN if a point that is needed is not finite.
 */
LMK_API void lmk_blendshapes(const float *points, const float *depths, size_t count, float *coefficients);

/* In alphabetical order, and NULL past the last. Left is the face's own left, which a photo shows on its right. */
LMK_API const char *lmk_blendshape_name(int32_t index);

/* (count, 3) indices of points, anticlockwise as seen from the front. The eyes and the mouth are holes. */
LMK_API const uint16_t *lmk_face_triangles(size_t *count);

#ifdef __cplusplus
}
#endif
#endif
