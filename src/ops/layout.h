/* How an image-like tensor (batch, channels, one or two spatial axes) lies in memory. */
#pragma once

#include "base/sizes.h"
#include "graph/tensor.h"

typedef enum {
    LAYOUT_PLAIN,  /* ONNX's order, without padding; the only one outside a program */
    LAYOUT_PIXELS, /* a pixel's channels together (HWC): for the dense kernels */
    LAYOUT_PLANES, /* a channel's pixels together (CHW), each plane aligned: for the sparse ones */
} Layout;

typedef struct {
    size_t batch, channels, pixels;
} ImageSize;

static inline ImageSize image_size(const Shape *shape) {
    return (ImageSize){(size_t)shape->dims[0], (size_t)shape->dims[1],
                       shape_span(shape, 2, shape->rank)};
}

/* Whether the layouts differ for this tensor. All others are plain, even in a layer that is not. */
static inline bool has_layouts(const Tensor *tensor) {
    const Shape *shape = &tensor->shape;
    return (tensor->type == CLEAVE_FLOAT32 || tensor->is_codes) &&
           (shape->rank == 3 || shape->rank == 4) && image_size(shape).pixels > 1;
}

/* The tensor's axis that comes at this place in the pixels layout. */
static inline int axis_in_pixels(int place, int rank) {
    return place == 0 ? 0 : place + 1 < rank ? place + 1 : 1;
}

/* Elements from one channel to the next, in the plain and planes layouts. */
static inline size_t element_plane_stride(size_t pixels, size_t element_bytes, Layout layout) {
    if (layout != LAYOUT_PLANES || pixels <= 1)
        return pixels;
    /* With an odd number of lines, the same pixels of successive planes use every cache set. */
    size_t lines = divide_up(pixels * element_bytes, CACHE_LINE);
    return (lines > 4 ? lines | 1 : lines) * (CACHE_LINE / element_bytes);
}

static inline size_t plane_stride(size_t pixels, Layout layout) {
    return element_plane_stride(pixels, sizeof(float), layout);
}

static inline size_t tensor_plane_stride(const Tensor *tensor, Layout layout) {
    size_t pixels = image_size(&tensor->shape).pixels;
    return tensor->is_codes ? element_plane_stride(pixels, 1, layout)
                            : plane_stride(pixels, layout);
}

/* Elements that the tensor takes, padding included. */
static inline size_t stored_count(const Tensor *tensor, Layout layout) {
    if (!has_layouts(tensor))
        return shape_count(&tensor->shape);
    ImageSize size = image_size(&tensor->shape);
    return size.batch * size.channels * tensor_plane_stride(tensor, layout);
}

static inline const char *layout_name(Layout layout) {
    return layout == LAYOUT_PIXELS ? "HWC" : layout == LAYOUT_PLANES ? "CHW" : "plain";
}
