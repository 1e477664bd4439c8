#include "graph/external_data.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"

/* The path up to and including its last '/', with links resolved. */
static bool real_folder(Path *folder, const char *path, Error *error) {
    Path written;
    Path real;
    if (!path_format(&written, error, "%.*s.", (int)(path_name(path) - path), path))
        return false;
    if (!realpath(written.text, real.text))
        return FAIL_ERRNO(error, "cannot open %s", written.text);
    return path_format(folder, error, "%s/", text_equal(real.text, "/") ? "" : real.text);
}

static bool is_inside(const Path *path, const Path *folder) {
    return strncmp(path->text, folder->text, strlen(folder->text)) == 0;
}

static bool resolve(Path *real, const char *location, const char *model_path, Error *error) {
    Path folder, joined, real_model, link_target_folder;
    if (!real_folder(&folder, model_path, error) ||
        !path_format(&joined, error, "%s%s", folder.text, location))
        return false;
    bool leaves = *location == '/' || strstr(joined.text, "/../");
    if (!leaves) {
        if (!realpath(joined.text, real->text) || !realpath(model_path, real_model.text))
            return FAIL_ERRNO(error, "cannot open the external data %s", joined.text);
        /* Download caches link a model and its data into one other folder. */
        if (!real_folder(&link_target_folder, real_model.text, error))
            return false;
        leaves = !is_inside(real, &folder) && !is_inside(real, &link_target_folder);
    }
    return !leaves ||
           INVALID(error, "its external data '%s' lies outside the model's folder", location);
}

static bool load(Value *value, const char *path, Error *error) {
    size_t bytes = tensor_bytes(&value->tensor);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return INVALID(error, "its external data %s is not a regular file", path);
    uint64_t size = (uint64_t)status.st_size;
    if (value->offset > size || bytes > size - value->offset)
        return INVALID(error, "its external data %s is truncated", path);
    if (!(value->tensor.data = memory_aligned(bytes, error)))
        return false;
    FILE *stream = fopen(path, "rbe");
    bool ok = (stream && fseeko(stream, (off_t)value->offset, SEEK_SET) == 0 &&
               fread(value->tensor.data, 1, bytes, stream) == bytes) ||
              FAIL_ERRNO(error, "cannot read %s", path);
    if (stream)
        fclose(stream);
    return ok;
}

bool external_data_load(Graph *graph, const char *model_path, Error *error) {
    for (size_t i = 0; i < graph->value_count; i++) {
        Value *value = &graph->values[i];
        Path path;
        if (value->location &&
            !(resolve(&path, value->location, model_path, error) && load(value, path.text, error)))
            return FAIL_IN(error, "the weight '%s'", value->name);
    }
    return true;
}

size_t external_data_model_bytes(const Graph *graph, const char *model_path) {
    size_t bytes = (size_t)file_stamp(model_path).size;
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++)
        bytes += value->location ? tensor_bytes(&value->tensor) : 0;
    return bytes;
}
