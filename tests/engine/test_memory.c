/* Linked with --wrap, so that it sees and can fail the library's own allocations. */
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/file.h"
#include "unit.h"

static atomic_long allocations, doomed_allocation;

void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *counted_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
int real_memalign(void **block, size_t alignment, size_t size) __asm__("__real_posix_memalign");
int counted_memalign(void **block, size_t alignment, size_t size) __asm__("__wrap_posix_memalign");

void *counted_calloc(size_t count, size_t size) {
    return ++allocations == doomed_allocation ? nullptr : real_calloc(count, size);
}

int counted_memalign(void **block, size_t alignment, size_t size) {
    return ++allocations == doomed_allocation ? ENOMEM : real_memalign(block, alignment, size);
}

static const float PIXELS[28 * 28] = {1};
static const cleave_tensor INPUT = {nullptr, CLEAVE_FLOAT32, 4, (const int64_t[]){1, 1, 28, 28},
                                    PIXELS};

static cleave_session *open_demo(Error *error) {
    cleave_model *model = cleave_model_load(EXAMPLES "/fashion.onnx", nullptr, error);
    cleave_session *session = model ? cleave_session_create(model, 2, error) : nullptr;
    cleave_model_free(model);
    return session;
}

static void running_allocates_nothing(void **) {
    Error error;
    cleave_session *session = open_demo(&error);
    assert_true(cleave_session_run(session, &INPUT, 1, &error));
    assert_true(allocations > 0);
    allocations = 0;
    assert_true(cleave_session_run(session, &INPUT, 1, &error));
    assert_int_equal(allocations, 0);
    cleave_session_free(session);
}

static void any_allocation_may_fail(void **) {
    Error error;
    Buffer image = {};
    assert_true(file_read(EXAMPLES "/sample.png", 1 << 20, &image, &error));
    for (doomed_allocation = 1;; doomed_allocation++) {
        allocations = 0;
        cleave_session *session = open_demo(&error);
        bool ok = session && cleave_session_run_image(session, image.data, image.size, &error);
        cleave_session_free(session);
        assert_int_equal(ok, allocations < doomed_allocation);
        if (ok)
            break;
        assert_int_equal(error.status, CLEAVE_ERROR_MEMORY);
    }
    doomed_allocation = 0;
    buffer_free(&image);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(running_allocates_nothing),
                                       cmocka_unit_test(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
