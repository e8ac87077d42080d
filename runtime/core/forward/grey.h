/* Rows of an image as greys from 0 to WHITE. Every layout of a picture gives the same. */
#ifndef LMK_GREY_H
#define LMK_GREY_H

#include "base/vector.h"
#include "forward/crop.h"
#include "forward/pixels.h"

enum { RED = 9798, GREEN = 19235, BLUE = 3735, LUMA_TOTAL = 1 << 15 };

/* Of numbers or of vectors. */
#define FLOAT_LUMA(red, green, blue)                                                                                   \
    ((red) * ((float)RED / LUMA_TOTAL) + (green) * ((float)GREEN / LUMA_TOTAL) + (blue) * ((float)BLUE / LUMA_TOTAL))

/* The same pixels, with the channels in the order of their addresses. */
static lmk_image with_rising_channels(lmk_image image) {
    if (image.colour == LMK_GREY || image.channel_stride >= 0) return image;
    image.pixels = (const char *)image.pixels + 2 * image.channel_stride;
    image.channel_stride = -image.channel_stride;
    image.colour = image.colour == LMK_RGB ? LMK_BGR : LMK_RGB;
    return image;
}

/* Of the pixels 0 to 3 and 8 to 11, which are 3 or 4 bytes apart. Unless `more` follow, no byte is read past them. */
INLINE u32x8 packed_luma(const uint8_t *pixels, int stride, bool bgr, __attribute__((unused)) bool more) {
    u8x32 bytes = (u8x32)load_halves(pixels, pixels + 11 * stride + 3 - 16);
#if defined(__wasm_simd128__)
    if (stride == 4) { /* an engine builds a shuffle's mask anew each time, and these pixels need none */
        u16x16 pairs = JOIN(u16x16, LOW(bytes), more ? LOAD(u32x4, pixels + 32) : (u32x4)HIGH(bytes) >> 8);
        u32x8 outer =
            dot_pairs((i16x16)pairs & splat_pair(0xFF, 0xFF), bgr ? splat_pair(BLUE, RED) : splat_pair(RED, BLUE));
        return outer + dot_pairs((i16x16)(pairs >> 8), splat_pair(GREEN, 0));
    }
#endif
#define PIXEL(at) at, at + 1, at + 1, at + 2
    bytes = stride == 3 ? SHUFFLE(bytes, bytes, PIXEL(0), PIXEL(3), PIXEL(6), PIXEL(9), PIXEL(20), PIXEL(23), PIXEL(26),
                                  PIXEL(29))
                        : SHUFFLE(bytes, bytes, PIXEL(0), PIXEL(4), PIXEL(8), PIXEL(12), PIXEL(17), PIXEL(21),
                                  PIXEL(25), PIXEL(29));
#undef PIXEL
#if defined(__AVX2__)
    /* The luma is 426 (23 R + 66 G) + 83 (-107 G + 45 B), whose inner factors fit a product of bytes. */
    i16x16 pairs = (i16x16)_mm256_maddubs_epi16((__m256i)bytes, (__m256i)splat_int(bgr ? 0x1742952D : 0x2D954217));
    return dot_pairs(pairs, bgr ? splat_pair(83, 426) : splat_pair(426, 83));
#else
    return dot_pairs((i16x16)((u16x16)bytes & 0xFF), splat_pair(bgr ? BLUE : RED, GREEN)) +
           dot_pairs((i16x16)((u16x16)bytes >> 8), splat_pair(0, bgr ? RED : BLUE));
#endif
}

INLINE i32x8 grey_of_luma(u32x8 luma) { return (i32x8)(luma + (u32x8)splat_int(128)) >> 8; }
INLINE i32x8 grey_of_share(f32x8 share) { return truncated_small(clamp(share, 0, 1) * (float)WHITE + 0.5f); }

/* Planes come red first, and only packed pixels may be `bgr`. */
typedef enum { PACKED_3, PACKED_4, BYTE_PLANES, FLOAT_PLANES, ONE_BYTE_PLANE, ONE_FLOAT_PLANE } Layout;

/* Of the pixels 0 to 3 and 8 to 11. */
INLINE i32x8 eight_greys(const uint8_t *pixels, Layout layout, ptrdiff_t plane, bool bgr, bool more) {
    if (layout == PACKED_3 || layout == PACKED_4)
        return grey_of_luma(packed_luma(pixels, layout == PACKED_3 ? 3 : 4, bgr, more));
    int planes = layout == FLOAT_PLANES ? 3 : 1;
    f32x8 channels[3];
    UNROLL for (int i = 0; i < planes; i++) channels[i] =
        (f32x8)load_halves(pixels + i * plane, pixels + i * plane + 8 * sizeof(float));
    if (layout == ONE_FLOAT_PLANE) return grey_of_share(channels[0]);
    return grey_of_share(FLOAT_LUMA(channels[0], channels[1], channels[2]));
}

INLINE i16x16 sixteen_greys(const uint8_t *pixels, int stride, Layout layout, ptrdiff_t plane, bool bgr, bool more) {
    if (layout == ONE_BYTE_PLANE) return CONVERT(LOAD(u8x16, pixels), i16x16) << 7;
    if (layout != BYTE_PLANES)
        return narrow_halves(eight_greys(pixels, layout, plane, bgr, true),
                             eight_greys(pixels + 4 * stride, layout, plane, bgr, more));
    u16x16 whole = {0}, parts = {0}; /* each factor is split into its two bytes, so that the sums fit */
    UNROLL for (int i = 0; i < 3; i++) {
        u16x16 channel = CONVERT(LOAD(u8x16, pixels + i * plane), u16x16);
        int factor = i == 0 ? RED : i == 1 ? GREEN : BLUE;
        whole += channel * (uint16_t)(factor >> 8), parts += channel * (uint16_t)(factor & 0xFF);
    }
    return (i16x16)(whole + ((parts + 128) >> 8));
}

/* The last vector overlaps the one before, so as not to read past the row. `ahead` leads to a row that is due soon,
 * since a window's rows lie too far apart for the hardware to see them coming. */
INLINE void read_vectors(const uint8_t *row, Layout layout, ptrdiff_t plane, bool bgr, ptrdiff_t ahead, int count,
                         int16_t *grey) {
    int stride = layout == PACKED_3 ? 3 : layout == BYTE_PLANES || layout == ONE_BYTE_PLANE ? 1 : 4;
    int planes = layout == BYTE_PLANES || layout == FLOAT_PLANES ? 3 : 1;
    ptrdiff_t last = count - SHORT_LANES;
    for (ptrdiff_t x = 0; x < last; x += SHORT_LANES) {
        UNROLL for (int i = 0; i < planes; i++) prefetch(row + x * stride, (size_t)(ahead + i * plane));
        STORE(grey + x, sixteen_greys(row + x * stride, stride, layout, plane, bgr, true));
    }
    prefetch(row + count * stride, (size_t)ahead);
    STORE(grey + last, sixteen_greys(row + last * stride, stride, layout, plane, bgr, false));
}

/* For any other layout, and for short rows. It gives the same bits as the vectors. */
INLINE void read_singly(const lmk_image *image, const uint8_t *row, bool bytes, bool coloured, int count,
                        int16_t *grey) {
    enum { AT_ONCE = 16 * SHORT_LANES };
    ptrdiff_t green = image->channel_stride, red = image->colour == LMK_BGR ? 2 * green : 0, blue = 2 * green - red;
    ptrdiff_t stride = image->pixel_stride;
    for (int x = 0; bytes && x < count; x++) {
        const uint8_t *pixel = row + x * stride;
        grey[x] = (int16_t)(coloured ? (pixel[red] * RED + pixel[green] * GREEN + pixel[blue] * BLUE + 128) >> 8
                                     : *pixel << 7);
    }
    float shares[AT_ONCE] = {0};
    for (int start = 0; !bytes && start < count; start += AT_ONCE) {
        int length = min_int(AT_ONCE, count - start);
        for (int x = 0; x < length; x++) {
            const uint8_t *pixel = row + (start + x) * stride;
            shares[x] =
                coloured ? FLOAT_LUMA(LOAD(float, pixel + red), LOAD(float, pixel + green), LOAD(float, pixel + blue))
                         : LOAD(float, pixel);
        }
        for (int x = 0; x < length; x += SHORT_LANES)
            STORE(grey + start + x,
                  sixteen_greys((const uint8_t *)(shares + x), sizeof(float), ONE_FLOAT_PLANE, 0, false, false));
    }
}

/* `grey` has room for whole vectors. */
static void read_grey(const lmk_image *image, int y, int left, int count, int16_t *grey) {
    enum { ROWS_AHEAD = 6 };
    const uint8_t *row = (const uint8_t *)image->pixels + y * image->row_stride + left * image->pixel_stride;
    ptrdiff_t ahead = min_int(ROWS_AHEAD, image->height - 1 - y) * image->row_stride;
    ptrdiff_t stride = count >= SHORT_LANES ? image->pixel_stride : 0, plane = image->channel_stride;
    bool bytes = image->type == LMK_UINT8, bgr = image->colour == LMK_BGR, packed = bytes && plane == 1;
    if (image->colour == LMK_GREY) {
        if (bytes && stride == 1) read_vectors(row, ONE_BYTE_PLANE, 0, false, ahead, count, grey);
        else if (!bytes && stride == 4) read_vectors(row, ONE_FLOAT_PLANE, 0, false, ahead, count, grey);
        else if (bytes) read_singly(image, row, true, false, count, grey);
        else read_singly(image, row, false, false, count, grey);
        return;
    }
    const uint8_t *red = bgr ? row + 2 * plane : row;
    if (packed && stride == 3) read_vectors(row, PACKED_3, 0, bgr, ahead, count, grey);
    else if (packed && stride == 4 && bgr) read_vectors(row, PACKED_4, 0, true, ahead, count, grey);
    else if (packed && stride == 4) read_vectors(row, PACKED_4, 0, false, ahead, count, grey);
    else if (bytes && stride == 1) read_vectors(red, BYTE_PLANES, bgr ? -plane : plane, false, ahead, count, grey);
    else if (!bytes && stride == 4) read_vectors(red, FLOAT_PLANES, bgr ? -plane : plane, false, ahead, count, grey);
    else if (bytes) read_singly(image, row, true, true, count, grey);
    else read_singly(image, row, false, true, count, grey);
}

/* Of a row that `read_grey` has read. Most rows of RGBA bytes are opaque, which takes little time to see. */
static void lay_on_white(const lmk_image *image, int y, int left, int count, int16_t *grey) {
    const uint8_t *row = (const uint8_t *)image->pixels + y * image->row_stride + left * image->pixel_stride;
    if (image->type == LMK_UINT8 && image->pixel_stride == 4 && image->channel_stride == 1) {
        uint32_t common = UINT32_MAX;
        for (int x = 0; x < count; x++) common &= LOAD(uint32_t, row + 4 * x);
        if (common >> 24 == 255) return;
    }
    for (int x = 0; x < count; x++)
        grey[x] = (int16_t)(WHITE - (WHITE - grey[x]) * opacity_of(image, row + x * image->pixel_stride) + 0.5f);
}

#endif
