/* The shape rule of matrix products, and the products of types that have no kernel. */
#include "ops/binary.h"
#include "ops/matmul.h"
#include "ops/running.h"

static Shape leading_axes(const Shape *shape) {
    Shape leading = *shape;
    leading.rank = MAX(shape->rank - 2, 0);
    return leading;
}

bool product_infer(Product *p, Layer *layer, size_t b_input, const Tensor *c, Error *error) {
    const Shape *a = &layer->inputs[0]->shape, *b = &layer->inputs[b_input]->shape;
    bool a_is_matrix = a->rank >= 2, b_is_matrix = b->rank >= 2;
    *p = (Product){.transposes_a = a_is_matrix && node_int(layer->node, "transA", 0),
                   .transposes_b = b_is_matrix && node_int(layer->node, "transB", 0),
                   .alpha = node_float(layer->node, "alpha", 1),
                   .beta = c ? node_float(layer->node, "beta", 1) : 0,
                   .a_stack = leading_axes(a),
                   .b_stack = leading_axes(b)};
    int a_depth_axis = a->rank - (p->transposes_a ? 2 : 1);
    int b_depth_axis = b->rank - (b_is_matrix && !p->transposes_b ? 2 : 1);
    if (a->rank == 0 || b->rank == 0 || a->dims[a_depth_axis] != b->dims[b_depth_axis])
        return INVALID(error, "cannot multiply %s by %s", shape_text(a).text, shape_text(b).text);
    p->depth = (size_t)a->dims[a_depth_axis];
    p->rows = a_is_matrix ? (size_t)a->dims[a->rank - (p->transposes_a ? 1 : 2)] : 1;
    p->columns = b_is_matrix ? (size_t)b->dims[b->rank - (p->transposes_b ? 2 : 1)] : 1;
    if (!broadcast_shapes(&p->stack, &p->a_stack, &p->b_stack, error))
        return false;
    Shape shape = p->stack;
    if (a_is_matrix)
        shape.dims[shape.rank++] = (int64_t)p->rows;
    if (b_is_matrix)
        shape.dims[shape.rank++] = (int64_t)p->columns;
    if (!shape_check(&shape, error) ||
        (c && p->beta != 0 && !expect_broadcast(&c->shape, &shape, "C", error)))
        return false;
    /* One B for the whole stack makes it one tall product. */
    if (shape_count(&p->b_stack) == 1 && !p->transposes_a) {
        p->rows *= shape_count(&p->stack);
        p->stack = p->a_stack = p->b_stack = (Shape){};
    }
    layer->macs = (double)shape_count(&shape) * (double)p->depth;
    return set_output_shape(layer, &shape);
}

static bool infer_general_product(Layer *layer, Error *error) {
    if (!expect_type_of(layer, 0, ~0U, error) ||
        !product_infer(layer->state, layer, 1, layer_input(layer, 2), error))
        return false;
    layer->window_reads = 30 * layer->macs;
    return true;
}

static Number dot(Strand a, Strand b, size_t depth) {
    bool are_reals = type_is_real(a.tensor->type);
    Number left[NUMBER_BLOCK], right[NUMBER_BLOCK];
    double real = 0;
    uint64_t integer = 0;
    for (size_t count; depth > 0; depth -= count) {
        count = MIN(depth, (size_t)NUMBER_BLOCK);
        numbers_load(left, are_reals, a, count);
        numbers_load(right, are_reals, b, count);
        for (size_t i = 0; i < count; i++)
            if (are_reals)
                real += left[i].real * right[i].real;
            else
                integer += (uint64_t)left[i].integer * (uint64_t)right[i].integer;
        a.first += (ptrdiff_t)count * a.step;
        b.first += (ptrdiff_t)count * b.step;
    }
    return are_reals ? (Number){real} : (Number){.integer = (int64_t)integer};
}

static Number scaled(Number x, double factor, ElementType type) {
    if (type_is_real(type))
        return (Number){x.real * factor};
    return factor == 1 ? x : (Number){.integer = integer_of_real((double)x.integer * factor)};
}

static void multiply_elements(const Run *run, Range elements, float *) {
    const Product *p = run->layer->state;
    Tensor a = run_input(run, 0), b = run_input(run, 1), c = run_input(run, 2),
           y = run_output(run, 0);
    for (size_t i = elements.begin; i < elements.end; i++) {
        size_t column = i % p->columns, row = i / p->columns % p->rows,
               matrix = i / p->columns / p->rows;
        size_t in_a = broadcast_index(&p->a_stack, &p->stack, matrix) * p->rows * p->depth;
        size_t in_b = broadcast_index(&p->b_stack, &p->stack, matrix) * p->columns * p->depth;
        Strand left = {&a, in_a + row * (p->transposes_a ? 1 : p->depth),
                       p->transposes_a ? p->rows : 1};
        Strand right = {&b, in_b + column * (p->transposes_b ? p->depth : 1),
                        p->transposes_b ? 1 : p->columns};
        Number total = scaled(dot(left, right, p->depth), p->alpha, y.type), addend;
        if (p->beta != 0) {
            numbers_load(&addend, type_is_real(y.type),
                         (Strand){&c, broadcast_index(&c.shape, &y.shape, i)}, 1);
            total = binary_at(BINARY_ADD, y.type, total, scaled(addend, p->beta, y.type));
        }
        numbers_store((Strand){&y, i}, &total, type_is_real(y.type), 1);
    }
}

static bool run_general_product(const Run *run, Error *) {
    run_in_parallel(run, multiply_elements, shape_count(&run->layer->outputs->shape),
                    4 * ((const Product *)run->layer->state)->depth + 50);
    return true;
}

const Operator op_general_product = {
    .state_size = sizeof(Product), .infer = infer_general_product, .run = run_general_product};
