/* Web pages with no script and nothing to fetch. */
#pragma once

#include "base/file.h"

/* Writes the head, with more rules of style, and the title as a heading. */
bool page_open(AtomicFile *file, const char *path, const char *title, const char *style,
               Error *error);

/* As text, whatever it holds. */
void put_text(FILE *page, const char *text);

/* Keeps the page only if `is_complete`, and then fails only if it cannot. */
bool page_close(AtomicFile *file, bool is_complete, Error *error);
