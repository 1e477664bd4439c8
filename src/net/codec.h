/* How a tensor is coded for the link (docs/codecs.md). */
#pragma once

#include "base/memory.h"
#include "graph/tensor.h"

typedef enum {
    CODEC_RAW,
    CODEC_ZSTD, /* a mask of the zeros, byte planes and zstd: exact */
    CODEC_BITS_8,
    CODEC_BITS_6,
    CODEC_BITS_4, /* each channel between its own least and greatest value, and then zstd */
    CODEC_JPEG_95,
    CODEC_JPEG_85,
    CODEC_JPEG_70, /* for 8-bit pixels, at that quality */
    CODEC_COUNT
} Codec;

/* "raw", "zstd", "8bit", "6bit", "4bit", "jpeg95", "jpeg85", "jpeg70". */
const char *codec_name(Codec codec);

/* CODEC_COUNT if none has the name. */
Codec codec_from_name(const char *name);

static inline bool codec_is_lossy(Codec codec) { return codec > CODEC_ZSTD; }

/* By type and shape alone. */
bool codec_applies(Codec codec, const Tensor *tensor);

/* Estimated cycles on one core, by type and shape alone. */
double codec_encode_cycles(Codec codec, const Tensor *tensor);
double codec_decode_cycles(Codec codec, const Tensor *tensor);

/* Working memory that is kept from one tensor to the next. Zeroed, it is ready for use. */
typedef struct {
    Buffer words, planes, codes, ranges, peaks, turned;
    void *compressor, *decompressor;
} Coder;

void coder_free(Coder *coder);

/* Replaces the buffer's contents. Infinities and NaNs survive every codec. */
bool codec_encode(Buffer *coded, Coder *coder, Codec codec, const Tensor *tensor, Error *error);

/* Fills the data of a tensor whose type and shape are set. It takes nothing on trust. */
bool codec_decode(const Tensor *tensor, Coder *coder, Codec codec, Span coded, Error *error);
