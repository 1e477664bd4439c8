/* PNG, through libspng. Alpha is dropped, and 16-bit samples keep their high byte. */
#include <arpa/inet.h>
#include <spng.h>
#include <string.h>
#include <zlib.h>

#include "data/image_format.h"

static const char SIGNATURE[] = "\x89PNG\r\n\x1A\n";
enum { CHUNK_FRAME = 12 }; /* a length and a type before the data, and a checksum after */

typedef struct {
    const uint8_t *start, *type, *data;
    size_t length; /* of the data */
} Chunk;

/* False at the end of the file, or if that comes inside the chunk. */
static bool read_chunk(Chunk *chunk, ImageFile file, size_t at) {
    uint32_t length;
    if (file.size - at < CHUNK_FRAME)
        return false;
    const uint8_t *start = file.data + at;
    memcpy(&length, start, sizeof length);
    *chunk = (Chunk){start, start + 4, start + 8, ntohl(length)};
    return chunk->length <= file.size - at - CHUNK_FRAME;
}

static bool has_type(Chunk chunk, const char *type) { return memcmp(chunk.type, type, 4) == 0; }

/* Some writers put EXIF after the pixels, where libspng sees it only once it has decoded them. */
static int find_orientation(ImageFile file) {
    Chunk chunk;
    for (size_t at = sizeof SIGNATURE - 1; read_chunk(&chunk, file, at) && !has_type(chunk, "IEND");
         at += CHUNK_FRAME + chunk.length)
        if (has_type(chunk, "eXIf"))
            return exif_orientation(chunk.data, chunk.length);
    return UPRIGHT;
}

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
    struct spng_ihdr size = {};
    int status = open_png(&png, &size, file);
    header->orientation = find_orientation(file);
    header->height = size.height;
    header->width = size.width;
    return close_png(png, status, error);
}

static bool decode_rgb(uint8_t *pixels, ImageFile file, Error *error) {
    spng_ctx *png;
    struct spng_ihdr size = {};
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
        Chunk chunk;
        if (!read_chunk(&chunk, file, at))
            return INVALID(error, "a truncated PNG");
        bool is_critical = *chunk.type >= 'A' && *chunk.type <= 'Z';
        if (is_critical && !buffer_append(out, chunk.start, CHUNK_FRAME + chunk.length, error))
            return false;
        if (has_type(chunk, "IHDR") && orientation != UPRIGHT &&
            !append_orientation(out, orientation, error))
            return false;
        at = has_type(chunk, "IEND") ? file.size : at + CHUNK_FRAME + chunk.length;
    }
    return true;
}

const ImageFormat format_png = {SIGNATURE, read_header, decode_rgb, strip};
