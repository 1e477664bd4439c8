#include "cli/requests.h"

#include <dirent.h>
#include <stdatomic.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "data/npy.h"

static int looks_like_input(const struct dirent *entry) {
    static const char *const EXTENSIONS[] = {".jpg", ".jpeg", ".png", ".npy"};
    const char *extension = strrchr(entry->d_name, '.');
    for (size_t i = 0; extension && entry->d_name[0] != '.' && i < COUNT_OF(EXTENSIONS); i++)
        if (strcasecmp(extension, EXTENSIONS[i]) == 0)
            return entry->d_type != DT_DIR;
    return false;
}

static bool add_file(Buffer *list, const char *input, const char *path, Pool *pool, Error *error) {
    InputFile file = {input, pool_text(pool, path, error)};
    return file.path && buffer_append(list, &file, sizeof file, error);
}

bool inputs_in_folder(Buffer *list, const char *folder, Pool *pool, Error *error) {
    struct dirent **entries;
    int count = scandir(folder, &entries, looks_like_input, alphasort);
    if (count < 0)
        return FAIL_ERRNO(error, "cannot read the folder %s", folder);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        Path path;
        ok = ok &&
             path_format(&path, error, "%s%s%s", folder, *path_name(folder) ? "/" : "",
                         entries[i]->d_name) &&
             add_file(list, nullptr, path.text, pool, error);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static bool add_folder(Buffer *list, const char *folder, Pool *pool, Error *error) {
    size_t before = list->size;
    return inputs_in_folder(list, folder, pool, error) &&
           (list->size > before ||
            INVALID(error, "the folder %s has no JPEG, PNG or .npy files", folder));
}

static bool add_operand(Buffer *list, const char *operand, size_t width, Pool *pool, Error *error) {
    struct stat status;
    bool exists = stat(operand, &status) == 0;
    const char *equals = exists ? nullptr : strchr(operand, '=');
    if (equals) {
        const char *input = pool_copy(pool, operand, (size_t)(equals - operand), error);
        return input && add_file(list, input, equals + 1, pool, error);
    }
    if (!exists)
        return FAIL_ERRNO(error, "cannot open %s", operand);
    if (width > 1)
        return USAGE(error, "the model has %zu inputs: give each as NAME=FILE.npy", width);
    return S_ISDIR(status.st_mode) ? add_folder(list, operand, pool, error)
                                   : add_file(list, nullptr, operand, pool, error);
}

bool requests_list(Requests *requests, const Model *model, Options *options, Error *error) {
    Buffer list = {};
    size_t width = MAX(cleave_model_input_count(model), 1);
    bool ok = true;
    for (size_t i = 1; ok && i < options->operands.count; i++)
        ok = add_operand(&list, options->operands.items[i], width, &options->pool, error);
    size_t files = list.size / sizeof(InputFile);
    /* Too few files make one request, whose error then names the inputs. */
    width = CLAMP(files, 1, width);
    *requests = (Requests){ok ? pool_copy(&options->pool, list.data, list.size, error) : nullptr,
                           files / width, width};
    buffer_free(&list);
    return requests->files &&
           (files % width == 0 ||
            USAGE(error, "the model has %zu inputs, but got %zu files", width, files));
}

bool request_start(Request *request, size_t count, Error *error) {
    request->files = POOL_NEW(&request->pool, Buffer, count, error);
    request->tensors = POOL_NEW(&request->pool, Tensor, count, error);
    request->views = POOL_NEW(&request->pool, cleave_tensor, count, error);
    request->count = request->files ? count : 0;
    return request->files && request->tensors && request->views;
}

bool request_load(Request *request, const InputFile *files, Error *error) {
    for (size_t i = 0; i < request->count; i++) {
        Buffer *file = &request->files[i];
        if (!file_read(files[i].path, MEMORY_LIMIT / 2, file, error))
            return false;
        request->is_image =
            request->count == 1 && image_has_signature((ImageFile){file->data, file->size});
        if (request->is_image)
            return true;
        if (!npy_has_signature(file))
            return INVALID(error, "%s is not a %s.npy file", files[i].path,
                           request->count == 1 ? "JPEG, PNG or " : "");
        if (!npy_parse(&request->tensors[i], file, error))
            return FAIL_IN(error, "%s", files[i].path);
        request->views[i] = tensor_view(files[i].input, &request->tensors[i]);
    }
    return true;
}

void request_free(Request *request) {
    for (size_t i = 0; i < request->count; i++)
        buffer_free(&request->files[i]);
    pool_free(&request->pool);
}

void request_show_recipe(const Request *request, const Model *model) {
    static atomic_bool has_shown;
    if (request->is_image && model->image_file != NONE && !atomic_exchange(&has_shown, true))
        print_note("image recipe: %s", recipe_text(&model->recipe).text);
}

bool request_run(Request *request, cleave_session *session, const Model *model, Error *error) {
    request_show_recipe(request, model);
    bool ok =
        request->is_image
            ? cleave_session_run_image(session, request->files->data, request->files->size, error)
            : cleave_session_run(session, request->views, request->count, error);
    const char *warning = cleave_session_report(session).warning;
    if (ok && warning)
        print_note("warning: %s", warning);
    return ok;
}
