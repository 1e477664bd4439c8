/* PNG, through libspng. Alpha is dropped, and 16-bit samples keep their high byte. */
#include <arpa/inet.h>
#include <spng.h>
#include <string.h>
#include <zlib.h>

#include "data/image_format.h"

static const char SIGNATURE[] = "\x89PNG\r\n\x1A\n";
enum { CHUNK_FRAME = 12 }; /* a length and a type before the data, and a checksum after */

static int open_png(spng_ctx **png, struct spng_ihdr *size, ImageFile file) {
    enum { LARGEST_METADATA = 64 << 20 };
    if (!(*png = spng_ctx_new(0)))
        return SPNG_EMEM;
    spng_set_chunk_limits(*png, LARGEST_METADATA, LARGEST_METADATA);
    int status = spng_set_png_buffer(*png, file.data, file.size);
    return status ? status : spng_get_ihdr(*png, size);
}

static bool close_png(spng_ctx *png, int status, Error *error) {
    spng_ctx_free(png);
    return status == SPNG_OK ||
           INVALID(error, "a damaged or truncated PNG: %s", spng_strerror(status));
}

static bool read_header(ImageHeader *header, ImageFile file, Error *error) {
    spng_ctx *png;
    struct spng_ihdr size = {0};
    struct spng_exif exif;
    int status = open_png(&png, &size, file);
    if (status == SPNG_OK && spng_get_exif(png, &exif) == SPNG_OK)
        header->orientation = exif_orientation(exif.data, exif.length);
    header->height = size.height;
    header->width = size.width;
    return close_png(png, status, error);
}

static bool decode_rgb(uint8_t *pixels, ImageFile file, Error *error) {
    spng_ctx *png;
    struct spng_ihdr size = {0};
    int status = open_png(&png, &size, file);
    if (status == SPNG_OK)
        status =
            spng_decode_image(png, pixels, (size_t)size.height * size.width * 3, SPNG_FMT_RGB8, 0);
    return close_png(png, status, error);
}

static bool append_orientation(Buffer *out, int orientation, Error *error) {
    uint8_t chunk[CHUNK_FRAME + ORIENTATION_BLOCK_BYTES] = {0,   0,   0,   ORIENTATION_BLOCK_BYTES,
                                                            'e', 'X', 'I', 'f'};
    exif_orientation_block(chunk + 8, orientation);
    uint32_t checksum = htonl((uint32_t)crc32(0, chunk + 4, 4 + ORIENTATION_BLOCK_BYTES));
    memcpy(chunk + 8 + ORIENTATION_BLOCK_BYTES, &checksum, sizeof checksum);
    return buffer_append(out, chunk, sizeof chunk, error);
}

static bool strip(Buffer *out, ImageFile file, int orientation, Error *error) {
    size_t at = sizeof SIGNATURE - 1;
    if (!buffer_append(out, file.data, at, error))
        return false;
    while (file.size - at >= CHUNK_FRAME) {
        const uint8_t *chunk = file.data + at, *type = chunk + 4;
        uint32_t length;
        memcpy(&length, chunk, sizeof length);
        length = ntohl(length);
        if (length > file.size - at - CHUNK_FRAME)
            return INVALID(error, "a truncated PNG");
        bool is_critical = *type >= 'A' && *type <= 'Z';
        if (is_critical && !buffer_append(out, chunk, CHUNK_FRAME + length, error))
            return false;
        if (memcmp(type, "IHDR", 4) == 0 && orientation != UPRIGHT &&
            !append_orientation(out, orientation, error))
            return false;
        at = memcmp(type, "IEND", 4) == 0 ? file.size : at + CHUNK_FRAME + length;
    }
    return true;
}

const ImageFormat format_png = {SIGNATURE, read_header, decode_rgb, strip};
