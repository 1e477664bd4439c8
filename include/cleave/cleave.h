/* Cleave's public API for running a model on this machine. cleave/edge.h adds split inference.
 *
 * A function that can fail returns false or NULL and fills the caller's cleave_error, which must
 * not be NULL. The library never prints, exits or aborts on bad input. */
#ifndef CLEAVE_CLEAVE_H
#define CLEAVE_CLEAVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CLEAVE_VERSION "0.1.0"
#define CLEAVE_API __attribute__((visibility("default")))

typedef enum cleave_status {
    CLEAVE_OK,
    CLEAVE_ERROR_USAGE,       /* a wrong argument or order of calls */
    CLEAVE_ERROR_SYSTEM,      /* a file, socket or thread could not be had */
    CLEAVE_ERROR_INVALID,     /* a malformed model or input */
    CLEAVE_ERROR_UNSUPPORTED, /* valid, but Cleave cannot run it */
    CLEAVE_ERROR_LIMIT,       /* past a documented limit */
    CLEAVE_ERROR_MEMORY,
    CLEAVE_ERROR_NETWORK,
    CLEAVE_ERROR_DROPPED, /* a stale frame, as asked for in cleave_edge_options */
} cleave_status;

typedef struct cleave_error {
    cleave_status status;
    char message[2048];
} cleave_error;

/* The numbers are ONNX's TensorProto.DataType. */
typedef enum cleave_type {
    CLEAVE_UNDEFINED = 0,
    CLEAVE_FLOAT32 = 1,
    CLEAVE_UINT8 = 2,
    CLEAVE_INT8 = 3,
    CLEAVE_UINT16 = 4,
    CLEAVE_INT16 = 5,
    CLEAVE_INT32 = 6,
    CLEAVE_INT64 = 7,
    CLEAVE_BOOL = 9,
    CLEAVE_FLOAT16 = 10,
    CLEAVE_FLOAT64 = 11,
    CLEAVE_UINT32 = 12,
    CLEAVE_UINT64 = 13,
    CLEAVE_BFLOAT16 = 16,
} cleave_type;

/* A borrowed view of a row-major tensor. */
typedef struct cleave_tensor {
    const char *name;
    cleave_type type;
    int rank;            /* -1 where a model declares no shape */
    const int64_t *dims; /* -1 for a size that a model leaves open */
    const void *data;
} cleave_tensor;

/* A loaded network. Threads may share it. */
typedef struct cleave_model cleave_model;

/* One stream of requests, with its own memory and threads. One thread uses it at a time. */
typedef struct cleave_session cleave_session;

/* Loads an ONNX file, which may be compressed with Zstandard. `recipe` is NULL, or a JSON object
 * whose keys override those of the image recipe in the file (docs/inputs.md). */
CLEAVE_API cleave_model *cleave_model_load(const char *path, const char *recipe,
                                           cleave_error *error);

/* CLEAVE_FLOAT32, the default, or CLEAVE_BFLOAT16: dense products then round their inputs and
 * weights to that type (docs/precision.md). It fails on a CPU that cannot multiply it, and once the
 * model has a session. */
CLEAVE_API bool cleave_model_set_precision(cleave_model *model, cleave_type precision,
                                           cleave_error *error);

/* Gives up the caller's hold; sessions keep theirs. Call it as soon as the sessions exist: the
 * file's copy of the weights is then dropped once no session can need it again. */
CLEAVE_API void cleave_model_free(cleave_model *model);

/* Declarations, without data, that live as long as the model. Past the count, `name` is NULL. */
CLEAVE_API size_t cleave_model_input_count(const cleave_model *model);
CLEAVE_API size_t cleave_model_output_count(const cleave_model *model);
CLEAVE_API cleave_tensor cleave_model_input(const cleave_model *model, size_t index);
CLEAVE_API cleave_tensor cleave_model_output(const cleave_model *model, size_t index);

/* The name that the file gives to a class, or NULL. */
CLEAVE_API const char *cleave_model_label(const cleave_model *model, size_t class_index);

/* `threads` of 0 takes every core that the affinity mask and the CPU quota allow. */
CLEAVE_API cleave_session *cleave_session_create(cleave_model *model, int threads,
                                                 cleave_error *error);
CLEAVE_API void cleave_session_free(cleave_session *session);

/* Runs one request. Inputs are matched by name, or by position where `name` is NULL. */
CLEAVE_API bool cleave_session_run(cleave_session *session, const cleave_tensor *inputs,
                                   size_t count, cleave_error *error);

/* Runs one request on the bytes of a JPEG or PNG file, through the model's recipe. */
CLEAVE_API bool cleave_session_run_image(cleave_session *session, const void *file, size_t size,
                                         cleave_error *error);

/* An output of the last request, valid until the next, to which it may be an input. `name` is NULL
 * if there is none. */
CLEAVE_API cleave_tensor cleave_session_output(const cleave_session *session, size_t index);

#ifdef __cplusplus
}
#endif
#endif
