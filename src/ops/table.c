/* Looks operators up in table.inc. */
#include "ops/table.h"

#include <stdlib.h>

/* Sets of element types. */
enum {
    BOOLS = 1 << CLEAVE_BOOL,
    BYTES = 1 << CLEAVE_UINT8 | 1 << CLEAVE_INT8,
    INTEGERS = BYTES | 1 << CLEAVE_UINT16 | 1 << CLEAVE_INT16 | 1 << CLEAVE_UINT32 |
               1 << CLEAVE_INT32 | 1 << CLEAVE_UINT64 | 1 << CLEAVE_INT64,
    FLOATS = 1 << CLEAVE_FLOAT32 | 1 << CLEAVE_FLOAT16 | 1 << CLEAVE_BFLOAT16,
    REALS = FLOATS | 1 << CLEAVE_FLOAT64,
    NUMBERS = REALS | INTEGERS,
    ANY = NUMBERS | BOOLS,
};

typedef struct {
    const char *domain, *type;
    const Operator *op;
    unsigned types;
} Row;

static const Row TABLE[] = {
#define OPERATOR(domain, type, symbol, types) {domain, type, &(symbol), types},
#include "ops/table.inc"
};

static int compare_to_row(const void *key, const void *item) {
    const Node *node = key;
    const Row *row = item;
    int order = strcmp(node->domain, row->domain);
    return order ? order : strcmp(node->type, row->type);
}

static const Row *find_row(const Node *node) {
    return bsearch(node, TABLE, COUNT_OF(TABLE), sizeof *TABLE, compare_to_row);
}

const Operator *operator_find(const Node *node) {
    const Row *row = find_row(node);
    return row ? row->op : nullptr;
}

bool operator_check_type(const Node *node, ElementType type, Error *error) {
    return find_row(node)->types >> type & 1 ||
           UNSUPPORTED(error, "does not run on %s", type_name(type));
}
