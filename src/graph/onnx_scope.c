#include "graph/onnx_scope.h"

void scope_free(Scope *scope) {
    name_index_free(&scope->names);
    pool_free(&scope->pool);
}

bool scope_bind(Scope *scope, const char *name, int id, Error *error) {
    return !*name || name_index_add(&scope->names, name, id, &scope->pool, error);
}

bool scope_declare(Scope *scope, const char *name, Error *error) {
    if (!*name || name_index_find(&scope->names, name))
        return true;
    int id = graph_new_value(scope->graph, name, error);
    return id != NONE && scope_bind(scope, name, id, error);
}

bool scope_find(int *id, const Scope *scope, const char *name, Error *error) {
    const int *found = nullptr;
    for (; scope && !found; scope = scope->outer)
        found = name_index_find(&scope->names, name);
    *id = found ? *found : NONE;
    return found || !*name || INVALID(error, "the tensor '%s' is used but never defined", name);
}

static Onnx__Attribute *find_attribute(Onnx__Attribute **list, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (text_equal(list[i]->name, name))
            return list[i];
    return nullptr;
}

Onnx__Attribute *scope_resolve(const Scope *scope, Onnx__Attribute *attribute) {
    if (!attribute || !*attribute->ref_attr_name)
        return attribute;
    if (!scope->call)
        return nullptr;
    const char *name = attribute->ref_attr_name;
    Onnx__Attribute *given = scope_resolve(
        scope->caller, find_attribute(scope->call->attribute, scope->call->n_attribute, name));
    return given ? given
                 : find_attribute(scope->function->attribute_proto,
                                  scope->function->n_attribute_proto, name);
}
