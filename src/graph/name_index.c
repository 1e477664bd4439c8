#include "graph/name_index.h"

#include <search.h>
#include <string.h>

typedef struct {
    const char *name;
    int id;
} Entry;

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const Entry *)a)->name, ((const Entry *)b)->name);
}

bool name_index_add(void **index, const char *name, int id, Pool *pool, Error *error) {
    Entry *entry = POOL_NEW(pool, Entry, 1, error);
    if (!entry)
        return false;
    *entry = (Entry){name, id};
    return tsearch(entry, index, compare_entries) || OUT_OF_MEMORY(error);
}

const int *name_index_find(void *const *index, const char *name) {
    Entry **found = tfind(&(Entry){.name = name}, index, compare_entries);
    return found ? &(*found)->id : nullptr;
}

static void leave_to_pool(void *) {}

void name_index_free(void **index) {
    tdestroy(*index, leave_to_pool);
    *index = nullptr;
}
