/* JPEG, through libjpeg-turbo. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "base/sizes.h"
#include "data/image_format.h"

/* Each scan of a progressive file is a pass over the whole image. Encoders write about ten. */
enum { MAX_SCANS = 200 };

enum { START_OF_SCAN = 0xDA, APP_JFIF = JPEG_APP0, APP_EXIF, APP_ADOBE = JPEG_APP0 + 14 };

/* libjpeg's callbacks report a failure by jumping out. */
typedef struct {
    struct jpeg_error_mgr manager; /* first, so that callbacks find the rest */
    jmp_buf jump;
    Error *error;
    const char *problem;
} Escape;

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_progress_mgr progress;
    Escape escape;
} Decoder;

typedef struct {
    struct jpeg_compress_struct jpeg; /* first, so that callbacks find the rest */
    struct jpeg_destination_mgr destination;
    Escape escape;
    Buffer *file;
} Encoder;

static void fail(j_common_ptr jpeg) {
    Escape *escape = (Escape *)jpeg->err;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    error_set(escape->error, CLEAVE_ERROR_INVALID, "%s: %s", escape->problem, message);
    longjmp(escape->jump, 1);
}

/* Where data is missing, libjpeg only warns and paints the rest gray. */
static void warn(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        fail(jpeg);
}

static struct jpeg_error_mgr *escape_start(Escape *escape, const char *problem, Error *error) {
    jpeg_std_error(&escape->manager);
    escape->manager.error_exit = fail;
    escape->manager.emit_message = warn;
    escape->problem = problem;
    escape->error = error;
    return &escape->manager;
}

static void count_scans(j_common_ptr jpeg) {
    Escape *escape = (Escape *)jpeg->err;
    if (((j_decompress_ptr)jpeg)->input_scan_number <= MAX_SCANS)
        return;
    error_set(escape->error, CLEAVE_ERROR_LIMIT, "the JPEG has more than %d scans", MAX_SCANS);
    longjmp(escape->jump, 1);
}

typedef void JpegTask(j_decompress_ptr jpeg, void *result);

static bool try_task(Decoder *decoder, ImageFile file, JpegTask *task, void *result) {
    if (setjmp(decoder->escape.jump))
        return false;
    jpeg_create_decompress(&decoder->jpeg);
    decoder->jpeg.progress = &decoder->progress;
    jpeg_mem_src(&decoder->jpeg, file.data, file.size);
    task(&decoder->jpeg, result);
    return true;
}

static bool run_task(ImageFile file, JpegTask *task, void *result, Error *error) {
    Decoder decoder = {.progress.progress_monitor = count_scans};
    decoder.jpeg.err = escape_start(&decoder.escape, "a damaged or truncated JPEG", error);
    bool ok = try_task(&decoder, file, task, result);
    jpeg_destroy_decompress(&decoder.jpeg);
    return ok;
}

static void take_header(j_decompress_ptr jpeg, void *result) {
    ImageHeader *header = result;
    jpeg_save_markers(jpeg, APP_EXIF, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    header->height = jpeg->image_height;
    header->width = jpeg->image_width;
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length > sizeof EXIF_PREFIX &&
            memcmp(marker->data, EXIF_PREFIX, sizeof EXIF_PREFIX) == 0) {
            header->orientation = exif_orientation(marker->data + sizeof EXIF_PREFIX,
                                                   marker->data_length - sizeof EXIF_PREFIX);
            return;
        }
}

/* JPEG stores each ink inverted. */
static void inks_to_rgb(uint8_t *rgb, const uint8_t *inks, size_t count) {
    for (size_t i = 0; i < count; i++, inks += 4)
        for (int c = 0; c < 3; c++)
            *rgb++ = (uint8_t)((inks[c] * inks[3] + 127) / 255);
}

static void take_pixels(j_decompress_ptr jpeg, void *pixels) {
    jpeg_read_header(jpeg, TRUE);
    bool has_inks = jpeg->num_components == 4;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY inks =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = (uint8_t *)pixels + (size_t)jpeg->output_scanline * jpeg->output_width * 3;
        jpeg_read_scanlines(jpeg, has_inks ? inks : &row, 1);
        if (has_inks)
            inks_to_rgb(row, inks[0], jpeg->output_width);
    }
}

static bool read_header(ImageHeader *header, ImageFile file, Error *error) {
    return run_task(file, take_header, header, error);
}

static bool decode_rgb(uint8_t *pixels, ImageFile file, Error *error) {
    return run_task(file, take_pixels, pixels, error);
}

static boolean grow_file(j_compress_ptr jpeg) {
    enum { STEP = 1 << 15 };
    Encoder *encoder = (Encoder *)jpeg;
    size_t used = encoder->file->size;
    if (!buffer_resize(encoder->file, used + STEP, encoder->escape.error))
        longjmp(encoder->escape.jump, 1);
    jpeg->dest->next_output_byte = encoder->file->data + used;
    jpeg->dest->free_in_buffer = STEP;
    return TRUE;
}

static void start_file(j_compress_ptr jpeg) {
    ((Encoder *)jpeg)->file->size = 0;
    grow_file(jpeg);
}

static void end_file(j_compress_ptr jpeg) {
    ((Encoder *)jpeg)->file->size -= jpeg->dest->free_in_buffer;
}

static bool try_encoding(Encoder *encoder, const Image *image, int quality) {
    if (setjmp(encoder->escape.jump))
        return false;
    j_compress_ptr jpeg = &encoder->jpeg;
    jpeg_create_compress(jpeg);
    jpeg->dest = &encoder->destination;
    jpeg->image_height = (JDIMENSION)image->height;
    jpeg->image_width = (JDIMENSION)image->width;
    jpeg->input_components = (int)image->channels;
    jpeg->in_color_space = image->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    /* Colour keeps its full resolution: a network loses less for each byte (docs/codecs.md). */
    jpeg->comp_info->h_samp_factor = jpeg->comp_info->v_samp_factor = 1;
    jpeg_start_compress(jpeg, TRUE);
    while (jpeg->next_scanline < jpeg->image_height) {
        JSAMPROW row = image->pixels + jpeg->next_scanline * image->width * image->channels;
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
    return true;
}

bool image_encode_jpeg(Buffer *file, const Image *image, int quality, Error *error) {
    Encoder encoder = {.destination = {.init_destination = start_file,
                                       .empty_output_buffer = grow_file,
                                       .term_destination = end_file},
                       .file = file};
    encoder.jpeg.err = escape_start(&encoder.escape, "cannot write a JPEG", error);
    bool ok = try_encoding(&encoder, image, quality);
    jpeg_destroy_compress(&encoder.jpeg);
    return ok;
}

/* The next marker that is not part of a scan's data, or the end. */
static const uint8_t *next_marker(const uint8_t *at, const uint8_t *end) {
    for (; end - at >= 2 && (at = memchr(at, 0xFF, (size_t)(end - at - 1))); at++)
        if (at[1] >= 0xC0 && at[1] != 0xFF && (at[1] < JPEG_RST0 || at[1] > JPEG_RST0 + 7))
            return at;
    return end;
}

static bool append_segment(Buffer *out, int marker, const void *data, size_t size, Error *error) {
    uint8_t head[] = {0xFF, (uint8_t)marker, (uint8_t)((size + 2) >> 8), (uint8_t)(size + 2)};
    return buffer_append(out, head, sizeof head, error) && buffer_append(out, data, size, error);
}

/* Of the application segments, two say how the colours are coded. */
static bool keep_segment(Buffer *out, int marker, const uint8_t *data, size_t size, Error *error) {
    static const uint8_t PLAIN_JFIF[14] = {'J', 'F', 'I', 'F', 0, 1, 1, 0, 0, 1, 0, 1};
    enum { ADOBE_BYTES = 12 };
    if (marker == APP_JFIF && size >= sizeof PLAIN_JFIF && memcmp(data, "JFIF", 5) == 0)
        return append_segment(out, marker, PLAIN_JFIF, sizeof PLAIN_JFIF, error);
    if (marker == APP_ADOBE && size >= ADOBE_BYTES && memcmp(data, "Adobe", 5) == 0)
        return append_segment(out, marker, data, ADOBE_BYTES, error);
    return marker >= JPEG_APP0 || append_segment(out, marker, data, size, error);
}

/* Stops at the end of the first image: phones append more pictures, and videos. */
static bool strip(Buffer *out, ImageFile file, int orientation, Error *error) {
    uint8_t exif[sizeof EXIF_PREFIX + ORIENTATION_BLOCK_BYTES] = EXIF_PREFIX;
    exif_orientation_block(exif + sizeof EXIF_PREFIX, orientation);
    if (!buffer_append(out, file.data, 2, error) ||
        (orientation != UPRIGHT && !append_segment(out, APP_EXIF, exif, sizeof exif, error)))
        return false;
    const uint8_t *end = file.data + file.size, *at = next_marker(file.data + 2, end);
    while (end - at >= 4 && at[1] != JPEG_EOI) {
        size_t size = MAX(at[2] << 8 | at[3], 2) - 2;
        const uint8_t *data = at + 4;
        if (size > (size_t)(end - data))
            return INVALID(error, "a truncated JPEG");
        const uint8_t *next = next_marker(data + size, end);
        if (!keep_segment(out, at[1], data, size, error) ||
            (at[1] == START_OF_SCAN &&
             !buffer_append(out, data + size, (size_t)(next - data) - size, error)))
            return false;
        at = next;
    }
    return buffer_append(out, at, MIN((size_t)(end - at), 2), error);
}

const ImageFormat format_jpeg = {"\xFF\xD8\xFF", read_header, decode_rgb, strip};
