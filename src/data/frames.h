/* Video frames from a pipe, each as an image file. */
#pragma once

#include <stdio.h>

#include "data/image.h"

typedef struct {
    FILE *stream;
    size_t width, height; /* of raw RGB frames; 0 for JPEG or PPM files, one after another */
    bool has_had_jpeg;
    bool has_next_start; /* a damaged frame ended at it, so it is read already */
} FrameSource;

/* Replaces the buffer's contents with the next frame, and reads no further than its end. The
 * buffer is left empty at the end of the stream. */
bool frames_read(FrameSource *source, Buffer *frame, Error *error);
