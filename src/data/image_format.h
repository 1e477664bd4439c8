/* What each image format provides to image.c. */
#pragma once

#include "data/image.h"

/* EXIF's orientations run from 1 to 8. */
enum { UPRIGHT = 1, ORIENTATION_BLOCK_BYTES = 26 };

/* The size as stored, before turning. */
typedef struct {
    size_t height, width;
    int orientation;
} ImageHeader;

typedef struct {
    const char *signature;
    bool (*read_header)(ImageHeader *header, ImageFile file, Error *error);
    bool (*decode_rgb)(uint8_t *pixels, ImageFile file, Error *error);
    bool (*strip)(Buffer *stripped, ImageFile file, int orientation, Error *error);
} ImageFormat;

extern const ImageFormat format_jpeg, format_png, format_ppm;

/* Returns where the pixels start, or 0 if the file does not begin with a whole header. */
size_t ppm_read_header(ImageHeader *header, ImageFile file);
bool ppm_append_header(Buffer *file, size_t width, size_t height, Error *error);

/* How a JPEG segment, and libexif's input, introduce an EXIF block. */
#define EXIF_PREFIX "Exif\0"

/* Both deal in a block without that prefix. One that cannot be read counts as upright. */
int exif_orientation(const void *block, size_t size);
void exif_orientation_block(uint8_t block[ORIENTATION_BLOCK_BYTES], int orientation);
