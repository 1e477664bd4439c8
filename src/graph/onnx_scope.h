/* What names mean while a file is read. Subgraphs and the bodies of local functions all join the
 * one graph, so a name that is taken there already is changed. */
#pragma once

#include "graph/graph.h"
#include "onnx.pb-c.h"

typedef struct Scope Scope;

/* It borrows the names that it is given. */
struct Scope {
    Graph *graph;
    const Scope *outer; /* whose names it also sees, or null */
    int depth;
    /* Within a function: its definition, the node that calls it, and that node's scope. */
    const Onnx__Function *function;
    const Onnx__Node *call;
    const Scope *caller;

    Pool pool;
    void *names;
};

void scope_free(Scope *scope);

/* Both leave a name alone that the scope has already. `id` may be NONE, for an input left out. */
bool scope_bind(Scope *scope, const char *name, int id, Error *error);
bool scope_declare(Scope *scope, const char *name, Error *error);

/* The empty name is NONE. */
bool scope_find(int *id, const Scope *scope, const char *name, Error *error);

/* Follows an attribute that refers to one of its function's. Null if that has no value. */
Onnx__Attribute *scope_resolve(const Scope *scope, Onnx__Attribute *attribute);
