#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sizes.h"
#include "base/text.h"

bool path_format(Path *path, Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path->text)
        return FAIL(error, CLEAVE_ERROR_LIMIT, "the path %.60s... is too long", path->text);
    return true;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool path_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool read_stream(FILE *stream, const char *path, size_t limit, Buffer *contents,
                        Error *error) {
    struct stat status;
    if (fstat(fileno(stream), &status) != 0)
        return FAIL_ERRNO(error, "cannot read %s", path);
    /* A pipe has no size, so the stated one is only where reading starts. */
    uint64_t expected = (uint64_t)status.st_size;
    contents->size = 0;
    while (expected <= limit) {
        size_t had = contents->size;
        if (!buffer_resize(contents, (size_t)expected + 1, error))
            return false;
        contents->size = had + fread(contents->data + had, 1, contents->size - had, stream);
        if (ferror(stream))
            return FAIL_ERRNO(error, "cannot read %s", path);
        if (feof(stream))
            return true;
        expected = MAX(contents->size, MIN(2 * contents->size, limit));
    }
    return FAIL(error, CLEAVE_ERROR_LIMIT, "%s is larger than the limit of %s", path,
                bytes_text(limit).text);
}

bool file_read(const char *path, size_t limit, Buffer *contents, Error *error) {
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return FAIL_ERRNO(error, "cannot open %s", path);
    bool ok = read_stream(stream, path, limit, contents, error);
    fclose(stream);
    return ok;
}

double file_number(const char *folder, const char *name, int index) {
    Error ignored;
    Path path;
    FILE *stream =
        path_format(&path, &ignored, "%s/%s", folder, name) ? fopen(path.text, "re") : nullptr;
    if (!stream)
        return 0;
    char word[64] = "";
    while (index >= 0 && fscanf(stream, "%63s", word) == 1)
        index--;
    fclose(stream);
    return index < 0 ? strtod(word, nullptr) : 0;
}

bool folder_create(const char *path, Error *error) {
    Path partial;
    if (!path_format(&partial, error, "%s/", path))
        return false;
    for (char *slash = strchr(partial.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        if (mkdir(partial.text, 0777) != 0 && errno != EEXIST)
            return FAIL_ERRNO(error, "cannot create the folder %s", partial.text);
        *slash = '/';
    }
    if (access(partial.text, W_OK) != 0)
        return FAIL_ERRNO(error, "cannot write in %s", path);
    return true;
}

int folder_lock(const char *path, Error *error) {
    if (!folder_create(path, error))
        return -1;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && flock(folder, LOCK_EX) == 0)
        return folder;
    error_set_errno(error, "cannot lock %s", path);
    if (folder >= 0)
        close(folder);
    return -1;
}

FileStamp file_stamp(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return (FileStamp){};
    return (FileStamp){status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_ctim.tv_sec,
                       (uint64_t)status.st_ctim.tv_nsec};
}

bool file_stamp_equal(FileStamp a, FileStamp b) { return memcmp(&a, &b, sizeof a) == 0; }

static bool open_with_mode(AtomicFile *file, const char *path, mode_t mode, Error *error) {
    file->stream = nullptr;
    /* Renaming would replace a pipe or a device, /dev/null too. */
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return INVALID(error, "cannot write %s: it is not a regular file", path);
    if (exists) /* so that a private file stays private */
        mode &= status.st_mode | S_IRUSR | S_IWUSR;
    unsigned long long unique;
    if (getentropy(&unique, sizeof unique) != 0)
        return FAIL_ERRNO(error, "cannot name a temporary file");
    int folder_length = (int)(path_name(path) - path);
    if (!path_format(&file->path, error, "%s", path) ||
        !path_format(&file->temporary, error, "%.*s.%llx.partial", folder_length, path, unique))
        return false;
    int descriptor = open(file->temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "cannot write %s", path);
    if ((file->stream = fdopen(descriptor, "wb")))
        return true;
    close(descriptor);
    unlink(file->temporary.text);
    return OUT_OF_MEMORY(error);
}

bool atomic_file_open(AtomicFile *file, const char *path, Error *error) {
    return open_with_mode(file, path, 0666, error);
}

bool atomic_file_write(AtomicFile *file, const void *data, size_t size, Error *error) {
    return size == 0 || fwrite(data, 1, size, file->stream) == size ||
           FAIL_ERRNO(error, "cannot write %s", file->path.text);
}

bool atomic_file_commit(AtomicFile *file, Error *error) {
    if (fflush(file->stream) != 0 || fsync(fileno(file->stream)) != 0 ||
        rename(file->temporary.text, file->path.text) != 0)
        return FAIL_ERRNO(error, "cannot write %s", file->path.text);
    fclose(file->stream);
    file->stream = nullptr;
    return true;
}

void atomic_file_close(AtomicFile *file) {
    if (!file->stream)
        return;
    fclose(file->stream);
    unlink(file->temporary.text);
    file->stream = nullptr;
}

static bool write_with_mode(const char *path, Span data, mode_t mode, Error *error) {
    AtomicFile file;
    bool ok = open_with_mode(&file, path, mode, error) &&
              atomic_file_write(&file, data.data, data.size, error) &&
              atomic_file_commit(&file, error);
    atomic_file_close(&file);
    return ok;
}

bool file_write(const char *path, const void *data, size_t size, Error *error) {
    return write_with_mode(path, (Span){data, size}, 0666, error);
}

bool file_write_secret(const char *path, const void *data, size_t size, Error *error) {
    return write_with_mode(path, (Span){data, size}, 0600, error);
}
