/* Binary PPM with 8-bit samples: raw RGB pixels after a header, which is how video frames come. */
#include <ctype.h>
#include <stdio.h>

#include "base/sizes.h"
#include "base/text.h"
#include "data/image_format.h"

static bool read_field(size_t *number, ImageFile file, size_t *at) {
    for (bool in_comment = false; *at < file.size && (in_comment || !isdigit(file.data[*at]));
         ++*at) {
        in_comment = file.data[*at] == '#' || (in_comment && file.data[*at] != '\n');
        if (!in_comment && !isspace(file.data[*at]))
            return false;
    }
    for (*number = 0; *at < file.size && isdigit(file.data[*at]) && *number <= MAX_IMAGE_PIXELS;
         ++*at)
        *number = *number * 10 + file.data[*at] - '0';
    return *at < file.size && isspace(file.data[*at]) && *number > 0;
}

size_t ppm_read_header(ImageHeader *header, ImageFile file) {
    size_t at = strlen(format_ppm.signature), peak;
    bool ok = read_field(&header->width, file, &at) && read_field(&header->height, file, &at) &&
              read_field(&peak, file, &at) && peak == UINT8_MAX;
    return ok ? at + 1 : 0;
}

bool ppm_append_header(Buffer *file, size_t width, size_t height, Error *error) {
    ShortText header;
    snprintf(header.text, sizeof header.text, "P6\n%zu %zu\n255\n", width, height);
    return buffer_append(file, header.text, strlen(header.text), error);
}

static bool find_pixels(Span *pixels, ImageHeader *header, ImageFile file, Error *error) {
    size_t start = ppm_read_header(header, file);
    *pixels =
        (Span){file.data + start, start ? multiply_sizes(header->width * 3, header->height) : 0};
    return (start > 0 && pixels->size <= file.size - start) ||
           INVALID(error, "a damaged or truncated PPM, or one whose samples do not run to 255");
}

static bool read_header(ImageHeader *header, ImageFile file, Error *error) {
    Span pixels;
    return find_pixels(&pixels, header, file, error);
}

static bool decode_rgb(uint8_t *to, ImageFile file, Error *error) {
    ImageHeader header;
    Span pixels;
    return find_pixels(&pixels, &header, file, error) && memcpy(to, pixels.data, pixels.size);
}

static bool strip(Buffer *out, ImageFile file, int, Error *error) {
    ImageHeader header;
    Span pixels;
    return find_pixels(&pixels, &header, file, error) &&
           ppm_append_header(out, header.width, header.height, error) &&
           buffer_append(out, pixels.data, pixels.size, error);
}

const ImageFormat format_ppm = {"P6", read_header, decode_rgb, strip};
