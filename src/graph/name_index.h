/* Ids by name. */
#pragma once

#include "base/memory.h"

/* An index starts as null. It borrows the name, and keeps the first id that a name gets. */
bool name_index_add(void **index, const char *name, int id, Pool *pool, Error *error);

/* Null if it lacks the name. */
const int *name_index_find(void *const *index, const char *name);
void name_index_free(void **index);
