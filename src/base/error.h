/* Errors: a status and a message that gains context as it travels up. */
#pragma once

#include "cleave/cleave.h"

typedef cleave_error Error;

[[gnu::format(printf, 3, 4)]]
void error_set(Error *error, cleave_status status, const char *format, ...);

/* Puts "CONTEXT: " before the message. */
[[gnu::format(printf, 2, 3)]]
void error_prefix(Error *error, const char *format, ...);

/* Appends ": " and the text for errno. */
[[gnu::format(printf, 2, 3)]]
void error_set_errno(Error *error, const char *format, ...);

/* Macros, so that the compiler and analysers see the `false` in `return FAIL(...)`. */
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_IN(...) (error_prefix(__VA_ARGS__), false)
#define FAIL_ERRNO(...) (error_set_errno(__VA_ARGS__), false)
#define INVALID(error, ...) FAIL(error, CLEAVE_ERROR_INVALID, __VA_ARGS__)
#define UNSUPPORTED(error, ...) FAIL(error, CLEAVE_ERROR_UNSUPPORTED, __VA_ARGS__)
#define OUT_OF_MEMORY(error) FAIL(error, CLEAVE_ERROR_MEMORY, "out of memory")
