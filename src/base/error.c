#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

[[gnu::format(printf, 2, 0)]]
static void format_message(Error *error, const char *format, va_list arguments) {
    vsnprintf(error->message, sizeof error->message, format, arguments);
    /* Messages quote names from files and peers, which must not drive a terminal. */
    text_make_printable(error->message);
}

void error_set(Error *error, cleave_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    format_message(error, format, arguments);
    va_end(arguments);
}

void error_prefix(Error *error, const char *format, ...) {
    Error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    format_message(error, format, arguments);
    va_end(arguments);
    text_append(error->message, sizeof error->message, ": %s", cause.message);
}

void error_set_errno(Error *error, const char *format, ...) {
    const char *cause = strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    error->status = CLEAVE_ERROR_SYSTEM;
    format_message(error, format, arguments);
    va_end(arguments);
    text_append(error->message, sizeof error->message, ": %s", cause);
}
