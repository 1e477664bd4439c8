/* What a predictor knows of one step of a program. */
#pragma once

#include "engine/program.h"
#include "predict/system.h"

enum { FEATURE_LOAD = 22, FEATURE_COUNT = 24 };

/* Part of the profile's and the samples' formats, as is their order. */
extern const char *const FEATURE_NAMES[FEATURE_COUNT];

typedef struct {
    char type[32]; /* the kernel, or else the operator */
    /* From the kernel's own estimate of cycles, and the share of the CPU. A predictor learns the
     * logarithm of the real time over this, which varies far less than the time does. */
    double seconds;
    double features[FEATURE_COUNT];
} Description;

/* What a program's steps have in common. */
typedef struct {
    const Machine *machine;
    double hertz;
    SystemState state;
    size_t weight_bytes; /* of the whole program, which says how far from the core they stay */
} Setting;

Description describe_step(const Step *step, const Setting *setting);

/* Strips on other threads run meanwhile, and take no time of their own. */
static inline bool step_takes_time(const Step *step) { return step->thread <= 0; }

/* Of packed weights. Also fills a zeroed entry for each node. */
size_t program_weight_bytes(const Program *program, size_t *of_node);
