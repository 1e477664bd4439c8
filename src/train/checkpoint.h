/* Saves training, so that it can resume with the same results. docs/training.md has the format. */
#pragma once

#include "train/optimizer.h"

/* The file appears only when it is complete. `note` is the caller's own state. */
bool checkpoint_save(const char *path, const Backprop *backprop, const Optimizer *optimizer,
                     Span note, Error *error);

/* Refuses a file that is damaged or of another network, and then changes nothing. */
bool checkpoint_load(const char *path, Backprop *backprop, Optimizer *optimizer, void *note,
                     size_t note_size, Error *error);
