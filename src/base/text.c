#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void text_append(char *text, size_t capacity, const char *format, ...) {
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, capacity - used, format, arguments);
    va_end(arguments);
}

void text_make_printable(char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            *text = '?';
}

static int plain_letter(char letter) { return letter == '_' ? ' ' : tolower((uint8_t)letter); }

bool text_is_same_name(const char *a, const char *b) {
    for (; *a && plain_letter(*a) == plain_letter(*b); a++)
        b++;
    return !*a && !*b;
}

ShortText bytes_text(size_t bytes) {
    ShortText result;
    if (bytes < 1000)
        snprintf(result.text, sizeof result.text, "%zu B", bytes);
    else if (bytes < 1000000)
        snprintf(result.text, sizeof result.text, "%.1f KB", (double)bytes / 1e3);
    else
        snprintf(result.text, sizeof result.text, "%.1f MB", (double)bytes / 1e6);
    return result;
}

size_t text_numbers(double *numbers, size_t room, const char *text) {
    size_t count = 0;
    for (char *end; *text; text = end + strspn(end, ", "))
        if (count == room || !isfinite(numbers[count++] = strtod(text, &end)) || end == text)
            return 0;
    return count;
}
