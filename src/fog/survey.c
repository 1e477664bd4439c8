#include "fog/survey.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "fog/reading.h"
#include "fog/table.h"
#include "fog/team.h"

static bool start(Survey *survey, Names header, Error *error) {
    survey->columns = POOL_NEW(survey->pool, ColumnSurvey, header.count, error);
    survey->header =
        (Names){POOL_NEW(survey->pool, const char *, header.count, error), header.count};
    bool ok = survey->columns && survey->header.items;
    for (size_t i = 0; ok && i < header.count; i++)
        ok = (survey->columns[i].name = survey->header.items[i] =
                  pool_text(survey->pool, header.items[i], error)) != nullptr;
    return ok;
}

/* As 2025-01-31, 31/01/2025, 18:00 or 18.00.00. */
static bool looks_like_date(const char *text) {
    const char *mark = text + strspn(text, "0123456789");
    return mark > text && *mark && strchr("-/.:", *mark) &&
           (*mark == ':' || strchr(mark + 1, *mark));
}

static int compare_names(const char *a, const char *b) {
    return text_is_same_name(a, b) ? 0 : strcasecmp(a, b);
}

static int compare_values(const char *a, const char *b) {
    double first, second;
    if (text_to_number(&first, a, &(DecimalMarks){}) &&
        text_to_number(&second, b, &(DecimalMarks){}))
        return (first > second) - (first < second);
    return compare_names(a, b);
}

/* The first spelling of each stays. */
static bool add_distinct(const char **items, size_t *count, const char *text,
                         int (*compare)(const char *, const char *), Pool *pool, Error *error) {
    if (*count > MAX_CLASSES)
        return true;
    size_t place = 0;
    for (size_t i = 0; i < *count; i++)
        if (text_equal(items[i], text))
            return true;
    for (size_t i = 0; i < *count; i++) {
        int order = compare(items[i], text);
        if (order == 0)
            return true;
        place += order < 0;
    }
    memmove(&items[place + 1], &items[place], ((*count)++ - place) * sizeof *items);
    return (items[place] = pool_text(pool, text, error)) != nullptr;
}

static bool add_cell(Survey *survey, ColumnSurvey *column, const char *text, Error *error) {
    double number;
    bool is_number = text_to_number(&number, text, &(DecimalMarks){});
    bool is_gap = is_number ? number_is_missing(number, survey->missing) : text_is_no_reading(text);
    bool is_none = text_is_same_name(text, "none");
    if ((!is_gap || is_none) &&
        !add_distinct(column->names, &column->name_count, text, compare_names, survey->pool, error))
        return false;
    if (is_gap) {
        column->gaps++;
        column->nones += is_none;
        return true;
    }
    if (!add_distinct(column->values, &column->value_count, text, compare_values, survey->pool,
                      error))
        return false;
    if (!is_number) {
        column->texts++;
        column->dates += looks_like_date(text);
        return true;
    }
    column->truths += isalpha((uint8_t)*text) != 0;
    if (column->numbers == 0 || number < column->least) {
        column->least = number;
        column->least_count = 0;
    }
    column->least_count += number == column->least;
    column->rises += column->numbers++ > 0 && number > column->last;
    column->fractions += number != floor(number);
    column->last = number;
    return true;
}

static void settle_kind(ColumnSurvey *column) {
    if (!column_is_text(column))
        return;
    memcpy(column->values, column->names, sizeof column->values);
    column->value_count = column->name_count;
    column->gaps -= column->nones;
}

static bool add_row(void *context, const TableRow *row, Error *error) {
    Survey *survey = context;
    bool ok = survey->rows++ > 0 || start(survey, row->header, error);
    for (size_t i = 0; ok && i < row->cells.count; i++)
        ok = add_cell(survey, &survey->columns[i], row->cells.items[i], error);
    return ok;
}

bool survey_table(Survey *survey, const char *path, const char *known, const json_t *missing,
                  Pool *pool, Error *error) {
    *survey = (Survey){pool, missing};
    if (!table_read(path, known, add_row, survey, error))
        return false;
    for (size_t i = 0; i < survey->header.count; i++)
        settle_kind(&survey->columns[i]);
    return true;
}

/* Whether the name's last word is one of these. */
static bool ends_with_word(const char *name, const char *const *words, size_t count) {
    const char *last = name + strlen(name);
    while (last > name && isalpha((uint8_t)last[-1]))
        last--;
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(last, words[i]) == 0)
            return true;
    return false;
}

const char *column_objection(const ColumnSurvey *column, size_t rows) {
    static const char *const DATES[] = {"date", "timestamp", "datetime"}, *const IDS[] = {"id"};
    bool counts_rows = rows >= FEWEST_ROWS && column->fractions == 0 && column->rises == rows - 1;
    if (column->gaps == rows)
        return "it is empty";
    if (column->dates > column->texts / 2 && column_is_text(column))
        return "it holds dates or times";
    if (ends_with_word(column->name, DATES, COUNT_OF(DATES)) ||
        text_is_same_name(column->name, "time"))
        return "it holds dates or times";
    if (!*column->name || counts_rows || ends_with_word(column->name, IDS, COUNT_OF(IDS)))
        return "it holds identifiers";
    if (column_is_text(column) && column->value_count > MAX_CLASSES)
        return "it holds identifiers, or other text such as numbers with units";
    if (column->gaps > rows / 2)
        return "most of its readings are missing";
    return column->value_count < 2 ? "it never changes" : nullptr;
}

bool column_has_suspect_least(const ColumnSurvey *column) {
    return column->least <= -99 && column->value_count > MAX_CLASSES &&
           column->least_count > MAX(column->numbers / 100, 2);
}
