/* Exporters spell GELU, Mish, layer normalisation, softmax and attention out in small nodes. Each
 * such group becomes one layer, in the place of its last node, if nothing else reads what lies
 * inside it: so a cut through a group leaves it as it is. */
#include "engine/schedule.h"
#include "ops/attention.h"
#include "ops/table.h"

enum { MOST_MEMBERS = 24 };

typedef struct {
    const Analysis *analysis;
    size_t *use_counts; /* for each value */
    int members[MOST_MEMBERS];
    size_t member_count;
    const Layer *root;
    ElementType element_type; /* of every member */

    /* What the group becomes. */
    const Operator *op;
    const char *type;
    int inputs[4];
    Attribute attributes[2];
    float number;
    int64_t axis;
} Match;

static const Tensor *tensor_of(const Match *m, int value) { return &m->analysis->held[value]; }
static int input_of(const Layer *layer, size_t i) { return id_list_at(layer->node->inputs, i); }

/* Null unless a layer of this part computes it while running. */
static const Layer *writer_of(const Match *m, int value) {
    int n = value == NONE ? NONE : m->analysis->graph->values[value].producer;
    const Layer *layer = n == NONE ? nullptr : &m->analysis->layers[n];
    return layer && layer->inputs && !layer->outputs->data && !layer->merged_into ? layer : nullptr;
}

static int origin_of(const Match *m, int value) {
    const Layer *layer;
    for (int i = 0; i < MOST_MEMBERS && (layer = writer_of(m, value)) && layer_renames(layer); i++)
        value = input_of(layer, 0);
    return value;
}

static void add_member(Match *m, const Layer *layer) {
    int n = (int)(layer - m->analysis->layers);
    if (id_list_index((IdList){m->members, m->member_count}, n) == NONE &&
        m->member_count < MOST_MEMBERS)
        m->members[m->member_count++] = n;
}

/* The layer that makes the value, if it has this type. It and any renamings join the group. */
static const Layer *made_by(Match *m, int value, const char *type) {
    const Layer *found = writer_of(m, origin_of(m, value));
    if (!found || !text_equal(found->node->type, type) || found->outputs->type != m->element_type)
        return nullptr;
    for (const Layer *layer; (layer = writer_of(m, value)) != found; value = input_of(layer, 0))
        add_member(m, layer);
    add_member(m, found);
    return found;
}

static bool read_scalar(float *number, const Match *m, int value) {
    const Tensor *tensor = tensor_of(m, value);
    bool is_scalar =
        tensor->data && tensor->type == CLEAVE_FLOAT32 && shape_count(&tensor->shape) == 1;
    *number = is_scalar ? *(const float *)tensor->data : NAN;
    return is_scalar;
}

static bool is_about(const Match *m, int value, double expected) {
    float number;
    return read_scalar(&number, m, value) &&
           fabs(number - expected) <= expected * (tensor_of(m, value)->narrow_type ? 4e-3 : 1e-6);
}

/* If the value is `type` of another and one known number, gives that other. Otherwise NONE. */
static int with_number(Match *m, int value, const char *type, float *number) {
    size_t members = m->member_count;
    const Layer *layer = made_by(m, value, type);
    bool commutes = text_equal(type, "Add") || text_equal(type, "Mul");
    for (size_t side = 0; layer && side <= commutes; side++)
        if (read_scalar(number, m, input_of(layer, !side)) &&
            shape_equal(&layer->inputs[side]->shape, &layer->outputs->shape))
            return input_of(layer, side);
    m->member_count = members;
    return NONE;
}

static int with_constant(Match *m, int value, const char *type, double expected) {
    size_t members = m->member_count;
    float number;
    int other = with_number(m, value, type, &number);
    const Layer *layer = other == NONE ? nullptr : writer_of(m, origin_of(m, value));
    if (layer && is_about(m, input_of(layer, input_of(layer, 0) == other), expected))
        return other;
    m->member_count = members;
    return NONE;
}

static bool is_same(const Match *m, int a, int b) {
    return a != NONE && origin_of(m, a) == origin_of(m, b);
}

static bool become(Match *m, const Operator *op, const char *type, int first_input) {
    m->op = op, m->type = type, m->inputs[0] = first_input;
    return true;
}

/* 1 + erf(x / sqrt(2)), or 1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)). */
static bool match_gelu_gate(Match *m, int gate, int x) {
    int curve = with_constant(m, gate, "Add", 1);
    const Layer *layer = made_by(m, curve, "Erf");
    if (layer)
        return is_same(m, with_constant(m, input_of(layer, 0), "Div", M_SQRT2), x) ||
               is_same(m, with_constant(m, input_of(layer, 0), "Mul", M_SQRT1_2), x);
    if (!(layer = made_by(m, curve, "Tanh")) ||
        !(layer = made_by(m, with_constant(m, input_of(layer, 0), "Mul", sqrt(M_2_PI)), "Add")))
        return false;
    size_t side = is_same(m, input_of(layer, 0), x);
    int cube = with_constant(m, input_of(layer, side), "Mul", 0.044715);
    if (!is_same(m, input_of(layer, !side), x) || !is_same(m, with_constant(m, cube, "Pow", 3), x))
        return false;
    m->attributes[0] = (Attribute){"approximate", ATTRIBUTE_STRING, .string = "tanh"};
    return true;
}

/* A product of x, a half and the gate, in any order. */
static bool match_gelu(Match *m, int result) {
    static const int ORDERS[6][3] = {{0, 1, 2}, {0, 2, 1}, {1, 0, 2},
                                     {1, 2, 0}, {2, 0, 1}, {2, 1, 0}};
    for (size_t attempt = 0; attempt < 2 * COUNT_OF(ORDERS); attempt++) {
        m->member_count = 0;
        const Layer *outer = made_by(m, result, "Mul");
        const Layer *inner = outer ? made_by(m, input_of(outer, attempt % 2), "Mul") : nullptr;
        if (!inner)
            continue;
        const int factors[] = {input_of(inner, 0), input_of(inner, 1),
                               input_of(outer, !(attempt % 2))};
        const int *order = ORDERS[attempt / 2];
        if (is_about(m, factors[order[0]], 0.5) &&
            match_gelu_gate(m, factors[order[1]], factors[order[2]]))
            return become(m, &op_gelu, "Gelu", factors[order[2]]);
    }
    return false;
}

/* softplus(x), or log(1 + exp(x)): gives x. */
static int softplus_of(Match *m, int value) {
    const Layer *layer = made_by(m, value, "Softplus");
    if (!layer && (layer = made_by(m, value, "Log")))
        layer = made_by(m, with_constant(m, input_of(layer, 0), "Add", 1), "Exp");
    return layer ? input_of(layer, 0) : NONE;
}

/* x tanh(softplus(x)) */
static bool match_mish(Match *m, int result) {
    for (size_t side = 0; side < 2; side++) {
        m->member_count = 0;
        const Layer *product = made_by(m, result, "Mul");
        const Layer *gate = product ? made_by(m, input_of(product, side), "Tanh") : nullptr;
        if (gate && is_same(m, softplus_of(m, input_of(gate, 0)), input_of(product, !side)))
            return become(m, &op_mish, "Mish", input_of(product, !side));
    }
    return false;
}

/* If the value is the mean along the last axis of another, gives that. */
static int row_mean_of(Match *m, int value) {
    const Layer *mean = made_by(m, value, "ReduceMean");
    if (!mean || mean->inputs[0]->shape.rank == 0)
        return NONE;
    Shape expected = mean->inputs[0]->shape;
    expected.dims[expected.rank - 1] = 1;
    return shape_equal(&expected, &mean->outputs->shape) ? input_of(mean, 0) : NONE;
}

/* Takes in a step that applies one known number to each column, and gives what it applies it to. */
static int with_row(Match *m, int value, const char *type, int *row) {
    size_t members = m->member_count;
    const Layer *layer = made_by(m, value, type);
    for (size_t side = 0; layer && side < 2; side++) {
        const Shape *shape = &layer->inputs[side]->shape, *whole = &layer->outputs->shape;
        if (layer->inputs[side]->data && shape->rank == 1 &&
            shape->dims[0] == whole->dims[whole->rank - 1] &&
            shape_equal(&layer->inputs[!side]->shape, whole))
            return *row = input_of(layer, side), input_of(layer, !side);
    }
    m->member_count = members;
    return value;
}

static bool match_layer_norm(Match *m, int result) {
    int scaled = with_row(m, result, "Add", &m->inputs[2]);
    const Layer *ratio = made_by(m, with_row(m, scaled, "Mul", &m->inputs[1]), "Div");
    const Layer *root = ratio ? made_by(m, input_of(ratio, 1), "Sqrt") : nullptr;
    const Layer *centred = root ? made_by(m, input_of(ratio, 0), "Sub") : nullptr;
    if (!centred)
        return false;
    int squares = row_mean_of(m, with_number(m, input_of(root, 0), "Add", &m->number));
    int x = input_of(centred, 0);
    m->attributes[0] = (Attribute){"epsilon", ATTRIBUTE_FLOAT, 1, .floats = &m->number};
    return made_by(m, with_constant(m, squares, "Pow", 2), "Sub") == centred &&
           is_same(m, row_mean_of(m, input_of(centred, 1)), x) &&
           become(m, &op_layer_normalization, "LayerNormalization", x);
}

/* If the value reduces another along one axis, which it keeps, gives that other. The axis has to be
 * the same throughout a match. */
static int reduced_along_axis(Match *m, int value, const char *type) {
    const Layer *layer = made_by(m, value, type);
    if (!layer || layer->outputs->shape.rank != layer->inputs[0]->shape.rank)
        return NONE;
    int reduced = NONE, count = 0;
    for (int axis = 0; axis < layer->outputs->shape.rank; axis++)
        if (layer->outputs->shape.dims[axis] != layer->inputs[0]->shape.dims[axis])
            reduced = axis, count++;
    if (count != 1 || (m->axis != NONE && m->axis != reduced))
        return NONE;
    m->axis = reduced;
    return input_of(layer, 0);
}

/* exp(s) / sum(exp(s)), or s - log(sum(exp(s))), where s is x - max(x). */
static bool match_softmax(Match *m, int result) {
    m->element_type = m->root->outputs->type;
    m->axis = NONE;
    const Layer *ratio = made_by(m, result, "Div"),
                *last = ratio ? ratio : made_by(m, result, "Sub");
    const Layer *before_sum = ratio || !last ? ratio : made_by(m, input_of(last, 1), "Log");
    if (!before_sum)
        return false;
    int powers = reduced_along_axis(m, input_of(before_sum, ratio != nullptr), "ReduceSum");
    const Layer *power = made_by(m, powers, "Exp");
    const Layer *shifted = power ? made_by(m, input_of(power, 0), "Sub") : nullptr;
    if (!shifted || !is_same(m, input_of(last, 0), ratio ? powers : input_of(power, 0)) ||
        !is_same(m, reduced_along_axis(m, input_of(shifted, 1), "ReduceMax"), input_of(shifted, 0)))
        return false;
    /* Before opset 13 the operator would take in the later axes too. */
    if (last->opset < 13 && m->axis != last->outputs->shape.rank - 1)
        return false;
    m->attributes[0] = (Attribute){"axis", ATTRIBUTE_INT, 1, .ints = &m->axis};
    return become(m, ratio ? &op_softmax : &op_log_softmax, ratio ? "Softmax" : "LogSoftmax",
                  input_of(shifted, 0));
}

/* Takes in a positive factor or divisor, unless others read its result too. */
static int without_scale(Match *m, int value) {
    size_t members = m->member_count;
    float number = 1;
    int other = m->use_counts[value] == 1 ? with_number(m, value, "Mul", &number) : NONE;
    if (other == NONE && m->use_counts[value] == 1)
        other = with_number(m, value, "Div", &number), number = 1 / number;
    if (other != NONE && isnormal(m->number * number) && number > 0)
        return m->number *= number, other;
    m->member_count = members;
    return value;
}

/* PyTorch follows the softmax with where(isnan(p), 0, p), for rows that are all masked. */
static int without_guard(Match *m, int value) {
    static const int64_t YES = 1;
    const Layer *guard = made_by(m, value, "Where");
    const Layer *test = guard ? writer_of(m, input_of(guard, 0)) : nullptr;
    if (!test || !text_equal(test->node->type, "IsNaN") || !is_about(m, input_of(guard, 1), 0) ||
        !is_same(m, input_of(test, 0), input_of(guard, 2)))
        return value;
    add_member(m, test);
    m->attributes[1] = (Attribute){"guards", ATTRIBUTE_INT, 1, .ints = &YES};
    return input_of(guard, 2);
}

static bool has_stack_of(const Shape *shape, const Shape *scores) {
    return shape->rank == scores->rank && shape->rank >= 2 && shape_count(shape) > 0 &&
           memcmp(shape->dims, scores->dims, (size_t)(shape->rank - 2) * sizeof(int64_t)) == 0;
}

static bool match_attention(Match *m, int result) {
    const Layer *mix = made_by(m, result, "MatMul");
    const Layer *softmax =
        mix ? made_by(m, without_guard(m, input_of(mix, 0)), "Softmax") : nullptr;
    if (!softmax || mix->has_constant_weights)
        return false;
    const Shape *shape = &softmax->outputs->shape;
    int64_t axis = node_int(softmax->node, "axis", softmax->opset < 13 ? 1 : -1);
    int scores = input_of(softmax, 0);
    const Layer *masking = made_by(m, scores, "Add"), *product = nullptr;
    for (size_t side = 0, members = m->member_count; !product && side <= (masking != nullptr);
         side++) {
        m->member_count = members;
        m->number = 1;
        m->inputs[3] = masking ? input_of(masking, !side) : NONE;
        product =
            made_by(m, without_scale(m, masking ? input_of(masking, side) : scores), "MatMul");
    }
    if (!product || product->has_constant_weights || (axis != -1 && axis != shape->rank - 1) ||
        !shape_equal(&product->outputs->shape, shape) ||
        !has_stack_of(&product->inputs[0]->shape, shape) ||
        !has_stack_of(&product->inputs[1]->shape, shape) ||
        !has_stack_of(&mix->inputs[1]->shape, shape))
        return false;
    m->inputs[1] = without_scale(m, input_of(product, 1));
    m->inputs[2] = input_of(mix, 1);
    m->attributes[0] = (Attribute){"scale", ATTRIBUTE_FLOAT, 1, .floats = &m->number};
    return become(m, &op_joined_attention, "Attention", without_scale(m, input_of(product, 0)));
}

/* Whether only members read what the members make, the result aside. */
static bool is_closed(const Match *m) {
    const Layer *layers = m->analysis->layers;
    for (size_t i = 0; i < m->member_count; i++) {
        int value = layers[m->members[i]].node->outputs.ids[0];
        size_t uses = 0;
        for (size_t k = 0; k < m->member_count; k++)
            for (size_t input = 0; input < layers[m->members[k]].input_count; input++)
                uses += input_of(&layers[m->members[k]], input) == value;
        if ((&layers[m->members[i]] != m->root && uses != m->use_counts[value]) ||
            id_list_index((IdList){(int *)m->inputs, COUNT_OF(m->inputs)}, value) != NONE)
            return false;
    }
    return m->member_count < MOST_MEMBERS &&
           (m->op == &op_joined_attention ||
            shape_equal(&tensor_of(m, m->inputs[0])->shape, &m->root->outputs->shape));
}

static bool merge(const Match *found, Layer *root, Pool *pool, Error *error) {
    const Analysis *analysis = found->analysis;
    Match *m = pool_copy(pool, found, sizeof *found, error);
    Node *node = pool_copy(pool, root->node, sizeof *node, error);
    if (!m || !node)
        return false;
    for (size_t i = 0; i < m->member_count; i++) {
        analysis->layers[m->members[i]].merged_into = root;
        analysis->layers[m->members[i]].macs = 0;
    }
    if (m->attributes[0].kind == ATTRIBUTE_FLOAT)
        m->attributes[0].floats = &m->number;
    if (m->attributes[0].kind == ATTRIBUTE_INT)
        m->attributes[0].ints = &m->axis;
    node->type = m->type;
    node->inputs = (IdList){m->inputs, COUNT_OF(m->inputs)};
    node->attributes = m->attributes;
    node->attribute_count = COUNT_OF(m->attributes);
    return layer_infer_as(root, m->op, analysis->graph, node, analysis->held, analysis->is_constant,
                          analysis->machine, pool, error);
}

bool analysis_merge_patterns(const Analysis *analysis, Pool *pool, Error *error) {
    static bool (*const MATCHERS[])(Match *, int) = {match_gelu, match_mish, match_layer_norm,
                                                     match_softmax, match_attention};
    const Part *part = analysis->part;
    size_t *use_counts = part_count_uses(part, analysis->graph, pool, error);
    /* From the end, so that a group takes in all that it can. */
    for (size_t i = part->nodes.count; use_counts && i-- > 0;) {
        Layer *root = &analysis->layers[part->nodes.ids[i]];
        for (size_t k = 0; !root->merged_into && !root->is_view && k < COUNT_OF(MATCHERS); k++) {
            Match m = {analysis, use_counts, .root = root, CLEAVE_FLOAT32,
                       .inputs = {NONE, NONE, NONE, NONE}};
            if (MATCHERS[k](&m, root->node->outputs.ids[0]) && is_closed(&m) &&
                !merge(&m, root, pool, error))
                return false;
        }
    }
    return use_counts != nullptr;
}
