/* What the codecs' files share. Encoders append to `coded`; decoders take from its front. */
#pragma once

#include "base/sizes.h"
#include "net/codec.h"

/* Height x width x channels bytes, with one channel or three. */
static inline bool tensor_is_pixels(const Tensor *tensor) {
    const Shape *shape = &tensor->shape;
    return tensor->type == CLEAVE_UINT8 && shape->rank == 3 &&
           (shape->dims[2] == 1 || shape->dims[2] == 3);
}

/* Null if there are fewer bytes. */
const uint8_t *coded_take(Span *coded, size_t size, Error *error);

/* A block is some bytes, of a count that both sides know, compressed if that pays. */
bool block_encode(Buffer *coded, Coder *coder, const uint8_t *bytes, size_t size, Error *error);
bool block_decode(uint8_t *bytes, size_t size, Coder *coder, Span *coded, Error *error);

/* These work in the coder's `words` and `planes`. The tensor is not empty, here and below. */
bool exact_encode(Buffer *coded, Coder *coder, const Tensor *tensor, Error *error);
bool exact_decode(const Tensor *tensor, Coder *coder, Span *coded, Error *error);

bool quantised_encode(Buffer *coded, Coder *coder, int bits, const Tensor *tensor, Error *error);
bool quantised_decode(const Tensor *tensor, Coder *coder, int bits, Span *coded, Error *error);

/* A channel with fewer elements saves too little to pay for its range. */
enum { NO_AXIS = 0, FEWEST_IN_CHANNEL = 4 };

/* The axis whose slices each get a range of their own, or NO_AXIS if no one axis is safe. */
bool quantised_choose_axis(int *axis, Coder *coder, const Tensor *tensor, Error *error);
