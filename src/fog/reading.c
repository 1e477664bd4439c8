#include "fog/reading.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "fog/table.h"

static const char DIGITS[] = "0123456789";

static bool is_among(const char *text, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return false;
}

bool text_is_no_reading(const char *text) {
    static const char *const WORDS[] = {"",    "nan",  "-nan",        "none",   "null",
                                        "na",  "n/a",  "#n/a",        "?",      "-",
                                        "inf", "-inf", "unavailable", "unknown"};
    static const char *const SPREADSHEET_ERRORS[] = {"#div/0!", "#value!", "#ref!",
                                                     "#num!",   "#null!",  "#name?"};
    return is_among(text, WORDS, COUNT_OF(WORDS)) ||
           is_among(text, SPREADSHEET_ERRORS, COUNT_OF(SPREADSHEET_ERRORS));
}

/* Whether it is written like 12,345: groups of three digits after one to three. */
static bool is_grouped(const char *text, const char *end, char mark) {
    size_t lead = strspn(text += *text == '-' || *text == '+', DIGITS);
    if (lead < 1 || lead > 3 || *text == '0')
        return false;
    for (text += lead; text < end && *text == mark && strspn(text + 1, DIGITS) == 3;)
        text += 4;
    return text == end;
}

static size_t length_of_prefix(const char *text, const char *const *prefixes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strncmp(text, prefixes[i], strlen(prefixes[i])) == 0)
            return strlen(prefixes[i]);
    return 0;
}

/* Spreadsheets in many countries write a true minus sign, and spaces or apostrophes between
 * thousands. The result is no longer than the text. */
static void spell_in_ascii(char *ascii, const char *text) {
    static const char *const MINUS[] = {"\u2212"}, *const GAPS[] = {" ", "'", "\u00A0", "\u202F",
                                                                    "\u2019"};
    size_t sign = length_of_prefix(text, MINUS, COUNT_OF(MINUS));
    if (sign)
        *ascii++ = '-';
    for (const char *start = text += sign; *text; *ascii++ = *text++) {
        size_t gap = text > start && isdigit((uint8_t)text[-1]) && !isdigit((uint8_t)*text)
                         ? length_of_prefix(text, GAPS, COUNT_OF(GAPS))
                         : 0;
        if (gap && strspn(text + gap, DIGITS) == 3)
            text += gap;
    }
    *ascii = 0;
}

bool text_to_number(double *number, const char *text, DecimalMarks *marks) {
    static const char *const TRUTHS[] = {"true", "on", "yes"}, *const LIES[] = {"false", "off",
                                                                                "no"};
    if (is_among(text, TRUTHS, COUNT_OF(TRUTHS)) || is_among(text, LIES, COUNT_OF(LIES))) {
        *number = is_among(text, TRUTHS, COUNT_OF(TRUTHS));
        return true;
    }
    char ascii[64], plain[sizeof ascii], *end;
    if (strlen(text) >= sizeof ascii)
        return false;
    spell_in_ascii(ascii, text);
    text = ascii;
    size_t length = strlen(text), used = 0;
    if (length == 0 || strspn(text, "0123456789+-.,eE") != length)
        return false;
    const char *point = strrchr(text, '.'), *comma = strrchr(text, ',');
    const char *decimal = point && (!comma || point > comma) ? point : comma;
    if (point && comma && !is_grouped(text, decimal, decimal == point ? ',' : '.'))
        return false;
    for (const char *at = text; *at; at++)
        if (at == decimal || !point || !comma || !strchr(".,", *at))
            plain[used++] = at == decimal ? '.' : *at;
    plain[used] = 0;
    *number = strtod(plain, &end);
    if (*end || !(fabs(*number) < 1e30))
        return false;
    marks->has_hundreds |= !decimal && fabs(*number) >= 100;
    if (decimal && decimal == point) {
        marks->has_point = true;
        marks->has_certain_point |= !is_grouped(text, text + length, '.');
    } else if (decimal && is_grouped(text, text + length, ','))
        marks->has_doubtful_comma = true;
    else if (decimal)
        marks->has_comma = true;
    return true;
}

bool number_is_missing(double number, const json_t *missing) {
    for (size_t i = 0; i < json_array_size(missing); i++)
        if (number == json_number_value(json_array_get(missing, i)))
            return true;
    return false;
}

bool reading_parse(double *reading, const char *text, const Topology *topology, const FogNode *node,
                   DecimalMarks *marks, Error *error) {
    double number = NAN, class_number;
    bool is_number = text_to_number(&number, text, marks);
    /* A class's own spelling comes before another's that is the same number. */
    for (size_t c = 0; c < node->classes.count; c++) {
        *reading = (double)c;
        if (text_is_same_name(text, node->classes.items[c]))
            return true;
    }
    for (size_t c = 0; is_number && c < node->classes.count; c++) {
        *reading = (double)c;
        if (text_to_number(&class_number, node->classes.items[c], &(DecimalMarks){}) &&
            class_number == number)
            return true;
    }
    *reading = NAN;
    if (is_number ? number_is_missing(number, topology->missing) : text_is_no_reading(text))
        return true;
    if (node->classes.count > 0)
        return INVALID(error, "'%.60s' is not one of the classes of '%s'", text, node->column);
    *reading = is_number ? number : NAN;
    return is_number ||
           INVALID(error, "'%.60s' is not a number, as '%s' needs", text, node->column);
}

typedef struct {
    const Topology *topology;
    const FogNode *node;
    Buffer *readings;
    DecimalMarks marks;
    size_t index;
    char separator;
} Loading;

static bool load_row(void *context, const TableRow *row, Error *error) {
    Loading *loading = context;
    const FogNode *node = loading->node;
    DecimalMarks *marks = &loading->marks;
    if (!loading->separator &&
        !table_find_column(&loading->index, row->header, node->column, error))
        return false;
    loading->separator = row->separator;
    double reading;
    return reading_parse(&reading, row->cells.items[loading->index], loading->topology, node, marks,
                         error) &&
           (!marks->has_point || !(marks->has_comma || marks->has_doubtful_comma) ||
            INVALID(error, "'%s' mixes points and commas; save it without thousands separators",
                    node->column)) &&
           buffer_append(loading->readings, &reading, sizeof reading, error);
}

bool readings_load(Buffer *readings, const char *path, const Topology *topology,
                   const FogNode *node, Error *error) {
    Loading loading = {topology, node, readings};
    if (!table_read(path, node->column, load_row, &loading, error))
        return false;
    /* Semicolons separate the cells where the comma is the decimal mark. */
    if (loading.separator == ';' && loading.marks.has_point && !loading.marks.has_certain_point &&
        loading.marks.has_hundreds)
        return INVALID(error,
                       "%s: a point in '%s' may mark thousands or decimals; save it without "
                       "thousands separators, or with commas between the cells",
                       path, node->column);
    return !loading.marks.has_doubtful_comma || loading.marks.has_comma ||
           loading.separator == ';' ||
           INVALID(error,
                   "%s: a comma in '%s' may mark thousands or decimals; save it with decimal "
                   "points and without thousands separators",
                   path, node->column);
}

bool readings_check(const char *path, const Topology *topology, Error *error) {
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode))
        return INVALID(
            error, "%s is a pipe, and each node has to read the table; save it as a file", path);
    Buffer readings = {};
    bool ok = true;
    for (size_t n = 0; ok && n < topology->node_count; n++) {
        readings.size = 0;
        ok = topology->nodes[n].role == FOG_HIDDEN ||
             readings_load(&readings, path, topology, &topology->nodes[n], error);
    }
    buffer_free(&readings);
    return ok;
}
