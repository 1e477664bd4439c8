/* Small helpers for text in fixed buffers. */
#pragma once

#include <stddef.h>
#include <string.h>

/* A short string that can be returned by value: `printf("%s", shape_text(shape).text)`. */
typedef struct {
    char text[200];
} ShortText;

/* Appends to a terminated string, and cuts what does not fit. */
[[gnu::format(printf, 3, 4)]]
void text_append(char *text, size_t capacity, const char *format, ...);

/* Replaces control characters with '?'. */
void text_make_printable(char *text);

/* Reads finite numbers between commas or spaces. Returns how many, or 0 if there is anything else
 * or more than `room`. */
size_t text_numbers(double *numbers, size_t room, const char *text);

/* Whatever the letter case, and with '_' for a space. */
bool text_is_same_name(const char *a, const char *b);

/* "512 B", "24.1 KB", "3.2 MB". */
ShortText bytes_text(size_t bytes);

static inline bool text_equal(const char *a, const char *b) { return strcmp(a, b) == 0; }
