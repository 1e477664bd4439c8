#include "train/checkpoint.h"

#include <zlib.h>

#include "base/file.h"

static const char MAGIC[8] = {'C', 'L', 'E', 'A', 'V', 'E', 'C', 'K'};
enum { VERSION = 1 };

/* The sections follow it, and then the CRC-32 of all before. */
typedef struct {
    char magic[sizeof MAGIC];
    uint32_t version, network;
    uint64_t steps_taken, note_size;
} Header;

typedef struct {
    void *data;
    size_t size;
} Section;

/* zlib takes null to ask for the first value. */
static uint32_t checksum(uint32_t so_far, const void *data, size_t size) {
    return size ? (uint32_t)crc32_z(so_far, data, size) : so_far;
}

static uint32_t describe(uint32_t so_far, const Graph *graph, const Variable *variables,
                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (variables[i].value == NONE)
            continue;
        const Value *value = &graph->values[variables[i].value];
        const Shape *shape = &value->tensor.shape;
        so_far = checksum(so_far, value->name, strlen(value->name) + 1);
        so_far = checksum(so_far, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    }
    return so_far;
}

static Header header_of(const Backprop *backprop, const Optimizer *optimizer, size_t note_size) {
    uint32_t network = optimizer->settings.kind;
    network = describe(network, backprop->graph, backprop->parameters, backprop->parameter_count);
    network = describe(network, backprop->graph, backprop->statistics, backprop->statistic_count);
    Header header = {"", VERSION, network, optimizer->steps_taken, note_size};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    return header;
}

static size_t section_count(const Backprop *backprop) {
    return backprop->parameter_count + backprop->statistic_count + 3;
}

static Section section_at(const Backprop *backprop, const Optimizer *optimizer, Section note,
                          size_t index) {
    size_t parameters = backprop->parameter_count,
           variables = parameters + backprop->statistic_count;
    if (index < variables) {
        Variable variable = index < parameters ? backprop->parameters[index]
                                               : backprop->statistics[index - parameters];
        return (Section){variable.values, variable.count * sizeof(float)};
    }
    size_t bytes = optimizer->float_count * sizeof(float);
    Section rest[] = {{optimizer->velocities, bytes},
                      {optimizer->squares, optimizer->settings.kind == OPTIMIZER_ADAMW ? bytes : 0},
                      note};
    return rest[index - variables];
}

bool checkpoint_save(const char *path, const Backprop *backprop, const Optimizer *optimizer,
                     Span note, Error *error) {
    Header header = header_of(backprop, optimizer, note.size);
    uint32_t sum = checksum(0, &header, sizeof header);
    AtomicFile file;
    bool ok = atomic_file_open(&file, path, error) &&
              atomic_file_write(&file, &header, sizeof header, error);
    for (size_t i = 0; ok && i < section_count(backprop); i++) {
        Section section =
            section_at(backprop, optimizer, (Section){(void *)note.data, note.size}, i);
        sum = checksum(sum, section.data, section.size);
        ok = section.size == 0 || atomic_file_write(&file, section.data, section.size, error);
    }
    ok =
        ok && atomic_file_write(&file, &sum, sizeof sum, error) && atomic_file_commit(&file, error);
    atomic_file_close(&file);
    return ok;
}

static bool check_file(const Buffer *file, const Header *expected, size_t size, Error *error) {
    Header header;
    uint32_t sum;
    if (file->size < sizeof header + sizeof sum || memcmp(file->data, MAGIC, sizeof MAGIC) != 0)
        return INVALID(error, "it is not a checkpoint");
    memcpy(&header, file->data, sizeof header);
    memcpy(&sum, file->data + file->size - sizeof sum, sizeof sum);
    if (header.version != VERSION)
        return UNSUPPORTED(error, "it has version %u, but Cleave reads %d", header.version,
                           VERSION);
    if (sum != checksum(0, file->data, file->size - sizeof sum))
        return INVALID(error, "it is damaged");
    return (header.network == expected->network && header.note_size == expected->note_size &&
            file->size == size) ||
           INVALID(error, "it is of another network, optimiser or task");
}

bool checkpoint_load(const char *path, Backprop *backprop, Optimizer *optimizer, void *note,
                     size_t note_size, Error *error) {
    Header header = header_of(backprop, optimizer, note_size);
    size_t size = sizeof header + sizeof(uint32_t);
    for (size_t i = 0; i < section_count(backprop); i++)
        size += section_at(backprop, optimizer, (Section){note, note_size}, i).size;
    Buffer file = {};
    bool ok = file_read(path, MEMORY_LIMIT, &file, error) &&
              (check_file(&file, &header, size, error) || FAIL_IN(error, "%s", path));
    for (size_t i = 0, at = sizeof header; ok && i < section_count(backprop); i++) {
        Section section = section_at(backprop, optimizer, (Section){note, note_size}, i);
        if (section.size > 0)
            memcpy(section.data, file.data + at, section.size);
        at += section.size;
    }
    if (ok) {
        memcpy(&header, file.data, sizeof header);
        optimizer->steps_taken = (size_t)header.steps_taken;
    }
    buffer_free(&file);
    return ok;
}
