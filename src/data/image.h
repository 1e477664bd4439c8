/* JPEG, PNG and PPM files, as upright 8-bit pixels. */
#pragma once

#include "base/memory.h"

enum { MAX_IMAGE_PIXELS = 1 << 28, MAX_IMAGE_BYTES = 1 << 28 };

typedef struct {
    const uint8_t *data;
    size_t size;
} ImageFile;

/* Rows of pixels, each with its channels together: red, green and blue, or one gray. */
typedef struct {
    size_t height, width, channels;
    uint8_t *pixels;
} Image;

bool image_has_signature(ImageFile file);
bool image_is_jpeg(ImageFile file);

/* Sets the height and width that the image has once turned as its EXIF data says. */
bool image_measure(Image *image, ImageFile file, Error *error);

/* Fills the caller's pixels, for the measured size and the caller's number of channels. */
bool image_decode(const Image *image, ImageFile file, Error *error);

enum { MAX_JPEG_SIDE = 65500 };

/* Replaces the buffer's contents. */
bool image_encode_jpeg(Buffer *file, const Image *image, int quality, Error *error);

/* Copies only what decoding needs: no location, time, camera, comment or thumbnail. */
bool image_strip(Buffer *stripped, ImageFile file, Error *error);
