#include "fog/document.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "net/digest.h"

enum { MAX_DOCUMENT_BYTES = 64 << 20, TAG_DIGITS = 13 };

json_t *document_read(const char *path, int format, Error *error) {
    Buffer file = {};
    json_error_t fault;
    json_t *value = nullptr;
    if (file_read(path, MAX_DOCUMENT_BYTES, &file, error) &&
        !(value = json_loadb((char *)file.data, file.size, JSON_REJECT_DUPLICATES, &fault)))
        (void)INVALID(error, "%s, line %d: %s", path, fault.line, fault.text);
    buffer_free(&file);
    if (!value || json_whole(value, "format") == (uint64_t)format)
        return value;
    (void)UNSUPPORTED(error, "%s is in format %llu, and this version reads format %d", path,
                      (unsigned long long)json_whole(value, "format"), format);
    json_decref(value);
    return nullptr;
}

bool document_write(const char *path, json_t *value, bool is_secret, Error *error) {
    char *text = value ? json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) : nullptr;
    json_decref(value);
    if (!text)
        return OUT_OF_MEMORY(error);
    size_t length = strlen(text);
    text[length] = '\n';
    bool ok = (is_secret ? file_write_secret : file_write)(path, text, length + 1, error);
    free(text);
    return ok;
}

bool document_unpack(json_t *value, Error *error, const char *format, ...) {
    json_error_t fault;
    va_list arguments;
    va_start(arguments, format);
    int code = json_vunpack_ex(value, &fault, 0, format, arguments);
    va_end(arguments);
    if (code == 0)
        return true;
    const char *keys = strstr(fault.text, "left unpacked: ");
    return keys ? INVALID(error, "there is no setting %s", strchr(keys, ':') + 2)
                : INVALID(error, "%s", fault.text);
}

static uint64_t shorten(Digest digest) {
    digest.text[TAG_DIGITS] = 0;
    uint64_t tag = strtoull(digest.text, nullptr, 16);
    return tag ? tag : 1;
}

uint64_t tag_of(const void *data, size_t size) { return shorten(digest_of(data, size)); }

bool tag_random(uint64_t *tag, Error *error) {
    Digest digest;
    if (!digest_random(&digest, error))
        return false;
    *tag = shorten(digest);
    return true;
}
