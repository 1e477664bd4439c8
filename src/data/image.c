#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "data/image_format.h"

static const ImageFormat *find_format(ImageFile file) {
    const ImageFormat *const formats[] = {&format_jpeg, &format_png, &format_ppm};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        size_t length = strlen(formats[i]->signature);
        if (file.size >= length && memcmp(file.data, formats[i]->signature, length) == 0)
            return formats[i];
    }
    return nullptr;
}

bool image_has_signature(ImageFile file) { return find_format(file) != nullptr; }
bool image_is_jpeg(ImageFile file) { return find_format(file) == &format_jpeg; }

static bool read_header(ImageHeader *header, ImageFile file, Error *error) {
    const ImageFormat *format = find_format(file);
    if (!format)
        return INVALID(error, "not a JPEG or PNG image");
    if (file.size > MAX_IMAGE_BYTES)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "the image file is larger than the limit of %d MiB",
                    MAX_IMAGE_BYTES >> 20);
    *header = (ImageHeader){.orientation = UPRIGHT};
    if (!format->read_header(header, file, error))
        return false;
    return multiply_sizes(header->height, header->width) <= MAX_IMAGE_PIXELS ||
           FAIL(error, CLEAVE_ERROR_LIMIT, "the image is %zux%zu, past the limit of %d megapixels",
                header->width, header->height, MAX_IMAGE_PIXELS / 1000000);
}

static bool swaps_axes(int orientation) { return orientation >= 5; }

bool image_measure(Image *image, ImageFile file, Error *error) {
    ImageHeader header;
    if (!read_header(&header, file, error))
        return false;
    image->height = swaps_axes(header.orientation) ? header.width : header.height;
    image->width = swaps_axes(header.orientation) ? header.height : header.width;
    return true;
}

/* ITU-R BT.601, rounded as Pillow does. */
static uint8_t luminance(const uint8_t *rgb) {
    return (uint8_t)((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
}

static void copy_upright(const Image *image, const uint8_t *stored, const ImageHeader *header) {
    enum { STRIP = 64 }; /* columns at once, so that a turned image is read from the cache */
    int turn = header->orientation;
    ptrdiff_t across = 3, down = 3 * (ptrdiff_t)header->width;
    if (turn == 2 || turn == 3 || turn == 7 || turn == 8)
        stored += (header->width - 1) * 3, across = -across;
    if (turn == 3 || turn == 4 || turn == 6 || turn == 7)
        stored += (header->height - 1) * header->width * 3, down = -down;
    ptrdiff_t x_step = swaps_axes(turn) ? down : across, y_step = swaps_axes(turn) ? across : down;
    const Image to = *image;
    for (size_t strip = 0; strip < to.width; strip += STRIP)
        for (size_t y = 0; y < to.height; y++)
            for (size_t x = strip; x < MIN(strip + STRIP, to.width); x++) {
                const uint8_t *rgb = stored + (ptrdiff_t)y * y_step + (ptrdiff_t)x * x_step;
                if (to.channels == 1)
                    to.pixels[y * to.width + x] = luminance(rgb);
                else
                    memcpy(to.pixels + (y * to.width + x) * 3, rgb, 3);
            }
}

bool image_decode(const Image *image, ImageFile file, Error *error) {
    ImageHeader header;
    if (!read_header(&header, file, error))
        return false;
    if (header.orientation == UPRIGHT && image->channels == 3)
        return find_format(file)->decode_rgb(image->pixels, file, error);
    uint8_t *stored = memory_aligned(header.height * header.width * 3, error);
    bool ok = stored && find_format(file)->decode_rgb(stored, file, error);
    if (ok)
        copy_upright(image, stored, &header);
    free(stored);
    return ok;
}

bool image_strip(Buffer *stripped, ImageFile file, Error *error) {
    ImageHeader header;
    stripped->size = 0;
    return read_header(&header, file, error) &&
           find_format(file)->strip(stripped, file, header.orientation, error);
}
