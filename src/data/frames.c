#include "data/frames.h"

#include <ctype.h>

#include "base/sizes.h"
#include "data/image_format.h"

/* Between frames there may be a multipart boundary and its headers, but not much more. */
enum { LONGEST_GAP = 4096, LONGEST_PPM_HEADER = 1024 };
enum {
    MARKER = 0xFF,
    FIRST_RESTART = 0xD0,
    START_OF_IMAGE = 0xD8,
    END_OF_IMAGE = 0xD9,
    START_OF_SCAN = 0xDA
};

static bool take(FILE *stream, Buffer *frame, size_t count, Error *error) {
    size_t at = frame->size;
    if (add_sizes(at, count) > MAX_IMAGE_BYTES)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "a frame is larger than the limit of %d MiB",
                    MAX_IMAGE_BYTES >> 20);
    if (!buffer_resize(frame, at + count, error))
        return false;
    return fread_unlocked(frame->data + at, 1, count, stream) == count ||
           (ferror(stream) ? FAIL_ERRNO(error, "cannot read a frame")
                           : INVALID(error, "the stream ends inside a frame"));
}

static uint8_t from_end(const Buffer *frame, size_t place) {
    return frame->data[frame->size - place];
}

static bool start_jpeg(Buffer *frame, Error *error) {
    frame->size = 0;
    return buffer_append(frame, (uint8_t[]){MARKER, START_OF_IMAGE}, 2, error);
}

/* Drops all up to the next frame. What is left is a start with nothing after it, which the decoder
 * reports as damaged. */
static bool skip_damage(FrameSource *source, Buffer *frame, int byte, Error *error) {
    while (byte != EOF && !source->has_next_start) {
        int before = byte;
        byte = getc(source->stream);
        source->has_next_start = before == MARKER && byte == START_OF_IMAGE;
    }
    return start_jpeg(frame, error);
}

/* Segments are skipped by their lengths, because a thumbnail in one has an end of its own. */
static bool take_jpeg(FrameSource *source, Buffer *frame, Error *error) {
    FILE *stream = source->stream;
    source->has_had_jpeg = true;
    source->has_next_start = false;
    if (!start_jpeg(frame, error))
        return false;
    for (bool follows_marker = false, wants_marker = true; take(stream, frame, 1, error);) {
        uint8_t code = from_end(frame, 1);
        if (follows_marker && code == END_OF_IMAGE)
            return true;
        source->has_next_start = follows_marker && code == START_OF_IMAGE;
        if (source->has_next_start || (wants_marker && code != MARKER))
            return skip_damage(source, frame, code, error);
        bool has_length = follows_marker && code >= 0xC0 && code != MARKER &&
                          (code < FIRST_RESTART || code > END_OF_IMAGE);
        if (has_length &&
            !(take(stream, frame, 2, error) &&
              take(stream, frame, MAX(from_end(frame, 2) << 8 | from_end(frame, 1), 2) - 2, error)))
            return false;
        follows_marker = code == MARKER;
        wants_marker = has_length && code != START_OF_SCAN;
    }
    return false;
}

static bool take_ppm(FILE *stream, Buffer *frame, Error *error) {
    ImageHeader header;
    while (!ppm_read_header(&header, (ImageFile){frame->data, frame->size})) {
        if (frame->size == LONGEST_PPM_HEADER)
            return INVALID(error, "a PPM frame is damaged, or its samples do not run to 255");
        if (!take(stream, frame, 1, error))
            return false;
    }
    return take(stream, frame, multiply_sizes(header.width * 3, header.height), error);
}

bool frames_read(FrameSource *source, Buffer *frame, Error *error) {
    FILE *stream = source->stream;
    frame->size = 0;
    if (source->has_next_start)
        return take_jpeg(source, frame, error);
    int before = '\n', byte = getc(stream);
    if (source->width && byte != EOF)
        return ungetc(byte, stream) != EOF &&
               ppm_append_header(frame, source->width, source->height, error) &&
               take(stream, frame, multiply_sizes(source->width * 3, source->height), error);
    for (size_t gap = 0; byte != EOF; gap++, before = byte, byte = getc(stream)) {
        if (before == MARKER && byte == START_OF_IMAGE)
            return take_jpeg(source, frame, error);
        if (gap == 1 && before == 'P' && byte == '6')
            return buffer_append(frame, "P6", 2, error) && take_ppm(stream, frame, error);
        if (gap == LONGEST_GAP || !(isprint(byte) || isspace(byte) || byte == MARKER || byte == 0))
            return source->has_had_jpeg
                       ? skip_damage(source, frame, byte, error)
                       : INVALID(
                             error,
                             "the stream is not of JPEG or PPM frames; raw ones need their size");
    }
    return !ferror(stream) || FAIL_ERRNO(error, "cannot read a frame");
}
