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
                  pool_text(survey->pool, header.items[i], error)) != NULL;
    return ok;
}

/* As 2025-01-31, 31/01/2025, 18:00 or 18.00.00. */
static bool looks_like_date(const char *text) {
    const char *mark = text + strspn(text, "0123456789");
    return mark > text && *mark && strchr("-/.:", *mark) &&
           (*mark == ':' || strchr(mark + 1, *mark));
}

static int compare_values(const char *a, const char *b) {
    double first, second;
    if (text_numbers(&first, 1, a) == 1 && text_numbers(&second, 1, b) == 1)
        return (first > second) - (first < second);
    return text_is_same_name(a, b) ? 0 : strcasecmp(a, b);
}

static bool add_value(ColumnSurvey *column, const char *text, Pool *pool, Error *error) {
    if (column->value_count > MAX_CLASSES)
        return true;
    size_t place = 0;
    for (size_t i = 0; i < column->value_count; i++) {
        int order = compare_values(column->values[i], text);
        if (order == 0)
            return true;
        place += order < 0;
    }
    memmove(&column->values[place + 1], &column->values[place],
            (column->value_count++ - place) * sizeof *column->values);
    return (column->values[place] = pool_text(pool, text, error)) != NULL;
}

static bool add_cell(Survey *survey, ColumnSurvey *column, const char *text, Error *error) {
    double number;
    bool is_number = text_to_number(&number, text, &(DecimalMarks){0});
    if (is_number ? number_is_missing(number, survey->missing) : text_is_no_reading(text)) {
        column->gaps++;
        return true;
    }
    if (!is_number) {
        column->texts++;
        column->dates += looks_like_date(text);
        return add_value(column, text, survey->pool, error);
    }
    if (column->numbers == 0 || number < column->least) {
        column->least = number;
        column->least_count = 0;
    }
    column->least_count += number == column->least;
    column->rises += column->numbers++ > 0 && number > column->last;
    column->fractions += number != floor(number);
    column->last = number;
    ShortText plain = {""};
    if (column->value_count <= MAX_CLASSES)
        text_append(plain.text, sizeof plain, "%.15g", number);
    return add_value(column, plain.text, survey->pool, error);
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
    return table_read(path, known, add_row, survey, error);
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
    if (!*column->name || counts_rows || ends_with_word(column->name, IDS, COUNT_OF(IDS)) ||
        (column_is_text(column) && column->value_count > MAX_CLASSES))
        return "it holds identifiers";
    if (column->gaps > rows / 2)
        return "most of its readings are missing";
    return column->value_count < 2 ? "it never changes" : NULL;
}

bool column_has_suspect_least(const ColumnSurvey *column) {
    return column->least <= -99 && column->value_count > MAX_CLASSES &&
           column->least_count > MAX(column->numbers / 100, 2);
}
