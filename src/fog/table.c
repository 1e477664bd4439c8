#include "fog/table.h"

#include <csv.h>
#include <ctype.h>

enum { PIECE_BYTES = 64 << 10, MAX_ROW_BYTES = 1 << 20, MAX_COLUMNS = 4096 };

/* Collects libcsv's fields into rows. */
typedef struct Reader Reader;
struct Reader {
    struct csv_parser parser;
    bool (*take_row)(Reader *reader, Names row);
    Buffer text, cells; /* the row's fields, each terminated; a pointer to each */
    size_t field_count, line;
    int last_ending;
    const char *known;
    bool has_failed;
    Error *error;

    /* While looking for the header: */
    size_t header_line, header_width;
    ShortText widest_row;
    size_t widest;
    bool widest_is_unicode;
    char header_separator;

    /* While reading: */
    Pool pool;
    Names header;
    size_t header_fields, row_count;
    bool has_row_names;
    TableVisit *visit;
    void *context;
};

static void add_field(void *data, size_t size, void *context) {
    Reader *reader = context;
    reader->has_failed =
        reader->has_failed ||
        !buffer_append(&reader->text, data, size ? strnlen(data, size) : 0, reader->error) ||
        !buffer_append(&reader->text, "", 1, reader->error);
    reader->field_count++;
}

static const char *trimmed(char *text) {
    for (size_t length = strlen(text); length > 0 && isspace((uint8_t)text[length - 1]);)
        text[--length] = 0;
    return text + strspn(text, " \t");
}

/* The row's count leaves out empty cells at the end, but it may be read as far as the header. */
static bool pass_row(Reader *reader) {
    if (reader->field_count > MAX_COLUMNS)
        return FAIL(reader->error, CLEAVE_ERROR_LIMIT, "a table may have %d columns", MAX_COLUMNS);
    if (!buffer_resize(&reader->cells, (MAX_COLUMNS + 1) * sizeof(char *), reader->error))
        return false;
    Names row = {(const char **)reader->cells.data, 0};
    char *field = (char *)reader->text.data;
    for (size_t i = 0; i < reader->field_count; i++) {
        char *next = field + strlen(field) + 1;
        if (*(row.items[i] = trimmed(field)))
            row.count = i + 1;
        field = next;
    }
    for (size_t i = reader->field_count; i <= reader->header.count; i++)
        row.items[i] = "";
    return row.count == 0 || reader->take_row(reader, row);
}

static void end_row(int ending, void *context) {
    Reader *reader = context;
    bool ends_crlf = ending == '\n' && reader->last_ending == '\r' && reader->field_count == 0;
    if (!reader->has_failed && !ends_crlf) {
        reader->line++;
        reader->has_failed = !pass_row(reader);
    }
    reader->last_ending = ending;
    reader->field_count = reader->text.size = 0;
}

static void start_pass(Reader *reader, char separator, bool (*take_row)(Reader *, Names)) {
    csv_free(&reader->parser);
    csv_init(&reader->parser, CSV_REPALL_NL);
    csv_set_delim(&reader->parser, (uint8_t)separator);
    reader->take_row = take_row;
    reader->line = 0;
    reader->last_ending = 0;
}

static bool feed(Reader *reader, const char *piece, size_t size, bool is_last) {
    if (csv_parse(&reader->parser, piece, size, add_field, end_row, reader) != size)
        return OUT_OF_MEMORY(reader->error);
    if (reader->parser.entry_pos + reader->text.size > MAX_ROW_BYTES)
        return INVALID(reader->error, "the row after it does not end; is a quote left open?");
    if (is_last)
        csv_fini(&reader->parser, add_field, end_row, reader);
    return !reader->has_failed;
}

static bool is_unicode(Names row) {
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < row.count; i++) {
        json_t *text = json_string(row.items[i]);
        is_valid = text != nullptr;
        json_decref(text);
    }
    return is_valid;
}

static bool refuse_encoding(Error *error) {
    return INVALID(error, "it is not UTF-8 text; save it as \"CSV UTF-8\"");
}

static bool consider_as_header(Reader *reader, Names row) {
    size_t index;
    if (row.count > reader->header_width &&
        table_find_column(&index, row, reader->known, &(Error){})) {
        reader->header_line = reader->line;
        reader->header_width = row.count;
        reader->header_separator = (char)csv_get_delim(&reader->parser);
    }
    /* A row with its name before it is one wider than the header. */
    if (row.count > reader->widest + (reader->widest > 1)) {
        reader->widest = row.count;
        reader->widest_is_unicode = is_unicode(row);
        *reader->widest_row.text = 0;
        for (size_t i = 0; i < row.count; i++)
            text_append(reader->widest_row.text, sizeof reader->widest_row, "%s%s", i ? ", " : "",
                        row.items[i]);
    }
    return true;
}

/* The comma is tried last, so that a single column may have decimal commas. */
static bool find_header(Reader *reader, const char *piece, size_t size) {
    if (memchr(piece, 0, size))
        return refuse_encoding(reader->error);
    for (const char *separator = "\t;|,"; *separator; separator++) {
        start_pass(reader, *separator, consider_as_header);
        feed(reader, piece, size, true);
        reader->has_failed = false;
    }
    if (reader->header_line > 0)
        return true;
    if (reader->widest == 0)
        return INVALID(reader->error, "it is empty");
    if (!reader->widest_is_unicode)
        return refuse_encoding(reader->error);
    return INVALID(reader->error, "there is no column '%s' among: %s", reader->known,
                   reader->widest_row.text);
}

static bool keep_header(Reader *reader, Names row) {
    Error *error = reader->error;
    reader->header_fields = reader->field_count;
    reader->header = (Names){POOL_NEW(&reader->pool, const char *, row.count, error), row.count};
    bool ok = reader->header.items && (is_unicode(row) || refuse_encoding(error));
    for (size_t i = 0; ok && i < row.count; i++)
        ok = (reader->header.items[i] = pool_text(&reader->pool, row.items[i], error)) != nullptr;
    return ok;
}

static bool repeats_header(const Reader *reader, Names row) {
    bool is_same = row.count == reader->header.count;
    for (size_t i = 0; is_same && i < row.count; i++)
        is_same = text_equal(row.items[i], reader->header.items[i]);
    return is_same;
}

static bool is_total(Names row) {
    static const char *const WORDS[] = {"total", "totals", "subtotal", "grand total", "sum"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (text_is_same_name(*row.items, WORDS[i]))
            return true;
    return false;
}

static bool visit_row(Reader *reader, Names row) {
    if (reader->line <= reader->header_line)
        return reader->line < reader->header_line || keep_header(reader, row);
    if (repeats_header(reader, row) || is_total(row))
        return true;
    /* R writes a name before each row, and none above it. */
    if (reader->row_count++ == 0)
        reader->has_row_names = row.count == reader->header_fields + 1;
    size_t width = reader->header.count, skipped = reader->has_row_names;
    if (row.count - skipped > width)
        return INVALID(reader->error, "it has %zu cells, and the header has %zu", row.count, width);
    if (reader->row_count > MAX_TABLE_ROWS)
        return FAIL(reader->error, CLEAVE_ERROR_LIMIT, "a table may have %d rows", MAX_TABLE_ROWS);
    TableRow visited = {reader->header, {row.items + skipped, width}, reader->header_separator};
    return reader->visit(reader->context, &visited, reader->error);
}

static bool read_pieces(Reader *reader, FILE *file, const char *path, char *piece) {
    static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
    for (bool is_first = true; !feof(file); is_first = false) {
        size_t size = fread(piece, 1, PIECE_BYTES, file);
        if (ferror(file))
            return FAIL_ERRNO(reader->error, "cannot read %s", path);
        size_t mark = is_first && size >= 3 && memcmp(piece, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
        if (is_first && !find_header(reader, piece + mark, size - mark))
            return FAIL_IN(reader->error, "%s", path);
        if (is_first)
            start_pass(reader, reader->header_separator, visit_row);
        if (!feed(reader, piece + mark, size - mark, feof(file)))
            return FAIL_IN(reader->error, "%s, line %zu", path, reader->line);
    }
    return reader->row_count > 0 || INVALID(reader->error, "%s has no rows under its header", path);
}

bool table_read(const char *path, const char *known, TableVisit *visit, void *context,
                Error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL_ERRNO(error, "cannot open %s", path);
    Reader reader = {.known = known, .error = error, .visit = visit, .context = context};
    char *piece = POOL_NEW(&reader.pool, char, PIECE_BYTES, error);
    bool ok = piece && read_pieces(&reader, file, path, piece);
    csv_free(&reader.parser);
    buffer_free(&reader.text);
    buffer_free(&reader.cells);
    pool_free(&reader.pool);
    fclose(file);
    return ok;
}

bool table_find_column(size_t *index, Names header, const char *name, Error *error) {
    bool (*const MATCHES[])(const char *, const char *) = {text_equal, text_is_same_name};
    for (size_t way = 0; way < COUNT_OF(MATCHES); way++)
        for (*index = 0; *index < header.count; ++*index)
            if (MATCHES[way](header.items[*index], name))
                return true;
    return INVALID(error, "there is no column '%s'", name);
}
