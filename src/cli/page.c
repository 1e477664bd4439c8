#include "cli/page.h"

#include <string.h>

static const char HEAD[] =
    "<!doctype html><html lang=en><meta charset=utf-8>"
    "<meta name=viewport content='width=device-width'><style>"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:960px;margin:2em auto;padding:0 1em;"
    "color:#222;background:#fff}"
    "h2{margin:1.8em 0 .3em;font-size:1.15em}svg{font-size:12px;max-width:100%;height:auto}"
    "i{display:inline-block;height:.8em;min-width:1px}p i{width:.8em;margin:0 .3em 0 .8em}"
    "table{width:100%;border-collapse:collapse;font-size:13px}"
    "td,th{padding:1px 8px;text-align:right;white-space:nowrap}"
    "td:first-child,th:first-child,.bar{text-align:left}.bar{width:50%}"
    "path{fill:none;stroke:#bbb}";

void put_text(FILE *page, const char *text) {
    for (; *text; text++)
        if (strchr("<>&'\"", *text))
            fprintf(page, "&#%d;", *text);
        else
            fputc(*text, page);
}

bool page_open(AtomicFile *file, const char *path, const char *title, const char *style,
               Error *error) {
    if (!atomic_file_open(file, path, error))
        return false;
    fprintf(file->stream, "%s%s</style><title>", HEAD, style);
    put_text(file->stream, title);
    fputs("</title><h1>", file->stream);
    put_text(file->stream, title);
    fputs("</h1>", file->stream);
    return true;
}

bool page_close(AtomicFile *file, bool is_complete, Error *error) {
    bool ok = is_complete &&
              (!ferror(file->stream) || FAIL_ERRNO(error, "cannot write %s", file->path.text)) &&
              atomic_file_commit(file, error);
    atomic_file_close(file);
    return ok;
}
