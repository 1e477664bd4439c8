/* What the commands share for printing. */
#include <stdarg.h>

#include "cli/commands.h"

/* A join string may have been given where a file's name belongs. */
static void hide_tokens(char *line) {
    for (char *at = line; (at = strstr(at, "cleave://"));) {
        at += strlen("cleave://");
        memset(at, '*', strspn(at, "0123456789abcdef"));
    }
}

void print_note(const char *format, ...) {
    char line[sizeof(Error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_make_printable(line);
    hide_tokens(line);
    fflush(stdout);
    fprintf(stderr, "cleave: %s\n", line);
}

bool write_json(FILE *stream, json_t *value, Error *error) {
    if (!value)
        return OUT_OF_MEMORY(error);
    bool ok = json_dumpf(value, stream, JSON_REAL_PRECISION(9)) == 0 && fputc('\n', stream) >= 0 &&
              fflush(stream) == 0;
    json_decref(value);
    return ok || FAIL_ERRNO(error, "cannot print");
}

bool print_json(json_t *value, Error *error) { return write_json(stdout, value, error); }

ShortText printable(const char *text) {
    ShortText result;
    snprintf(result.text, sizeof result.text, "%s", text);
    text_make_printable(result.text);
    return result;
}

const char *placement_name(cleave_placement placement) {
    return placement == CLEAVE_SPLIT ? "split" : placement == CLEAVE_ON_EDGE ? "edge" : "device";
}
