#include "cli/dataset.h"

#include <ctype.h>
#include <dirent.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { NOT_A_CLASS = -2 };

/* From one of the model's labels or an index. Nothing, or -1, is NONE. */
static int class_named(const char *name, const Model *model) {
    for (size_t c = 0; *name && c < model->label_count; c++)
        if (text_is_same_name(name, model->labels[c]))
            return (int)c;
    char *end;
    /* NumPy, and pandas in a column with a gap, write 3 as 3.0. */
    double index = *name ? strtod(name, &end) : NONE;
    bool is_index = index >= NONE && index <= INT_MAX && index == floor(index);
    return (*name && *end) || !is_index ? NOT_A_CLASS : (int)index;
}

static bool add_examples(Buffer *examples, const char *folder, int label, Pool *pool,
                         Error *error) {
    Buffer files = {};
    bool ok = inputs_in_folder(&files, folder, pool, error);
    for (size_t i = 0; ok && i < files.size / sizeof(InputFile); i++)
        ok = buffer_append(examples, &(Example){((InputFile *)files.data)[i], label},
                           sizeof(Example), error);
    buffer_free(&files);
    return ok;
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

static bool add_subfolders(Buffer *examples, size_t *classless, const char *folder,
                           const Model *model, Pool *pool, Error *error) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0)
        return FAIL_ERRNO(error, "cannot read the folder %s", folder);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        Path path;
        struct stat status;
        ok = ok && path_format(&path, error, "%s/%s", folder, entries[i]->d_name);
        if (ok && stat(path.text, &status) == 0 && S_ISDIR(status.st_mode)) {
            int label = class_named(entries[i]->d_name, model);
            size_t before = examples->size;
            ok = add_examples(examples, path.text, MAX(label, NONE), pool, error);
            *classless += label == NOT_A_CLASS && examples->size > before;
        }
        free(entries[i]);
    }
    free(entries);
    return ok;
}

/* A name that several files share leads to none. */
static bool add_name(json_t *index, const char *name, size_t length, size_t example) {
    const json_t *known = json_object_getn(index, name, length);
    bool is_shared = known && json_integer_value(known) != (json_int_t)example;
    return json_object_setn_new_nocheck(index, name, length,
                                        json_integer(is_shared ? NONE : (json_int_t)example)) == 0;
}

/* Finds an example by its path within the folder, its name, or its name without the extension. */
static json_t *index_names(const LabelledFiles *dataset, const char *folder) {
    json_t *index = json_object();
    for (size_t i = 0; i < dataset->count; i++) {
        const char *path = dataset->examples[i].file.path + strlen(folder), *name = path_name(path);
        path += strspn(path, "/");
        if (!add_name(index, path, strlen(path), i) || !add_name(index, name, strlen(name), i) ||
            !add_name(index, name, (size_t)(strrchr(name, '.') - name), i)) {
            json_decref(index);
            return nullptr;
        }
    }
    return index;
}

static Example *find_example(const LabelledFiles *dataset, const json_t *index, const char *path) {
    for (const char *rest = path; rest; rest = strpbrk(rest, "/\\")) {
        rest += strspn(rest, "/\\");
        const json_t *found = json_object_get(index, rest);
        if (found && json_integer_value(found) != NONE)
            return &dataset->examples[json_integer_value(found)];
    }
    return nullptr;
}

/* Cuts the next field, which may be in quotes, from the line. */
static char *take_field(char **line, char separator) {
    char *field = *line + strspn(*line, " ");
    char *quote = *field == '"' ? strchr(field + 1, '"') : nullptr;
    char *end = strchrnul(quote ? quote : field, separator);
    *line = *end ? end + 1 : end;
    while (end > field && isspace((uint8_t)end[-1]))
        end--;
    *(quote ? quote : end) = 0;
    return quote ? field + 1 : field;
}

static char find_separator(const char *text) {
    const char *first = text + strspn(text, " \r\n");
    for (const char *separator = "\t;,"; *separator; separator++)
        if (memchr(first, *separator, strcspn(first, "\r\n")))
            return *separator;
    return ' ';
}

/* A line that names no input, such as a header, is passed over. */
static bool read_lines(const LabelledFiles *dataset, char *text, const json_t *index,
                       const Model *model, Error *error) {
    char separator = find_separator(text);
    bool has_match = false;
    for (char *line; (line = strsep(&text, "\r\n"));) {
        Example *example = find_example(dataset, index, take_field(&line, separator));
        if (!example)
            continue;
        const char *label = take_field(&line, separator);
        if ((example->label = class_named(label, model)) == NOT_A_CLASS)
            return INVALID(error, "'%s' is neither a class's index nor one of the model's labels",
                           label);
        has_match = true;
    }
    return has_match || INVALID(error, "no line starts with the name of an input");
}

static bool read_label_table(LabelledFiles *dataset, const char *folder, const Model *model,
                             Pool *pool, Error *error) {
    static const char *const NAMES[] = {"labels.tsv", "labels.csv"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        Path path;
        if (!path_format(&path, error, "%s/%s", folder, NAMES[i]))
            return false;
        if (access(path.text, F_OK) != 0)
            continue;
        dataset->classless_folders = 0;
        char *text = read_text(path.text, pool, error);
        json_t *index = index_names(dataset, folder);
        bool ok =
            text && (index || OUT_OF_MEMORY(error)) &&
            (read_lines(dataset, text, index, model, error) || FAIL_IN(error, "%s", path.text));
        json_decref(index);
        return ok;
    }
    return true;
}

/* Name order often follows the classes, and a measurement may stop early. */
static void shuffle(const LabelledFiles *dataset) {
    unsigned short seed[3] = {1, 2, 3};
    for (size_t left = dataset->count; left > 1; left--) {
        Example *chosen = &dataset->examples[(size_t)nrand48(seed) % left], kept = *chosen;
        *chosen = dataset->examples[left - 1];
        dataset->examples[left - 1] = kept;
    }
}

bool dataset_list(LabelledFiles *dataset, const char *folder, const Model *model, Pool *pool,
                  Error *error) {
    Buffer list = {};
    size_t classless = 0;
    bool ok = add_examples(&list, folder, NONE, pool, error) &&
              add_subfolders(&list, &classless, folder, model, pool, error) &&
              (list.size || INVALID(error, "the folder %s has no JPEG, PNG or .npy files", folder));
    *dataset = (LabelledFiles){ok ? pool_copy(pool, list.data, list.size, error) : nullptr,
                               list.size / sizeof(Example), classless};
    buffer_free(&list);
    if (!dataset->examples || !read_label_table(dataset, folder, model, pool, error))
        return false;
    shuffle(dataset);
    return true;
}

bool dataset_check_kept(const LabelledFiles *dataset, const Options *options, Flag flag,
                        Error *error) {
    for (size_t i = 0; i < dataset->count; i++)
        if (!check_not_overwritten(dataset->examples[i].file.path, options, flag, error))
            return false;
    return true;
}
