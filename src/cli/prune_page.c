/* The report of `cleave prune` as a web page, with a plot of accuracy against latency. */
#include "cli/page.h"
#include "cli/pruning.h"

static const char STYLE[] = ".dense{fill:#222;background:#222}.magnitude{fill:#999;background:#999}"
                            ".refitted{fill:#e08a1e;background:#e08a1e}"
                            ".trained{fill:#2a6fb0;background:#2a6fb0}"
                            ".result{fill:none;stroke:#222}.summary{max-width:26em;font-size:15px}";

enum { LEFT = 56, TOP = 16, WIDTH = 820, HEIGHT = 300, TICKS = 5 };

typedef struct {
    double slowest, least, most; /* milliseconds from 0; percent */
} Axes;

static double milliseconds_of(const PruneReport *report, const Attempt *attempt) {
    return 1e3 * report->before.seconds / attempt->speedup;
}

static double quality_of(const PruneReport *report, const Attempt *attempt) {
    return fmin(attempt_quality(report, attempt), 100);
}

/* One, two or five times a power of ten, so that the ticks are round and cover the span. */
static double tick_for(double span) {
    double unit = pow(10, floor(log10(span / TICKS))), share = span / TICKS / unit;
    return unit * (share <= 1 ? 1 : share <= 2 ? 2 : share <= 5 ? 5 : 10);
}

/* The baseline is often ruined, and to make room for it would crowd all the others together. */
static Axes axes_for(const PruneReport *report) {
    Axes axes = {0, 100, 0};
    for (const Attempt *a = report->attempts; a < report->attempts + report->attempt_count; a++) {
        axes.slowest = fmax(axes.slowest, milliseconds_of(report, a));
        if (a->method == METHOD_MAGNITUDE && report->baseline.method == METHOD_MAGNITUDE)
            continue;
        axes.least = fmin(axes.least, quality_of(report, a));
        axes.most = fmax(axes.most, quality_of(report, a));
    }
    double tick = tick_for(fmax(axes.most - axes.least, 1));
    return (Axes){1.1 * axes.slowest, fmax(tick * (floor(axes.least / tick) - 1), 0),
                  fmin(tick * (ceil(axes.most / tick) + 1), 100)};
}

static double x_of(Axes axes, double milliseconds) {
    return LEFT + WIDTH * milliseconds / axes.slowest;
}

static double y_of(Axes axes, double quality) {
    return TOP + HEIGHT * CLAMP((axes.most - quality) / (axes.most - axes.least), 0, 1);
}

static void draw_axes(FILE *page, Axes axes) {
    double across = tick_for(axes.slowest), up = tick_for(axes.most - axes.least);
    for (int i = 0; i * across <= axes.slowest; i++)
        fprintf(page, "<text x=%.1f y=%d text-anchor=middle>%g ms</text>", x_of(axes, i * across),
                TOP + HEIGHT + 20, i * across);
    for (int i = (int)ceil(axes.least / up); i * up <= axes.most; i++)
        fprintf(page, "<path d='M%d %.1fh%d'/><text x=%d y=%.1f text-anchor=end>%g%%</text>", LEFT,
                y_of(axes, i * up), WIDTH, LEFT - 8, y_of(axes, i * up) + 4, i * up);
}

/* Whether its label would run into an earlier one. The table has the figures anyway. */
static bool is_crowded(const PruneReport *report, Axes axes, const Attempt *attempt) {
    enum { LABEL_WIDTH = 44, LABEL_HEIGHT = 12 };
    double x = x_of(axes, milliseconds_of(report, attempt));
    double y = y_of(axes, quality_of(report, attempt));
    for (const Attempt *a = report->attempts; a < attempt; a++)
        if (fabs(x_of(axes, milliseconds_of(report, a)) - x) < LABEL_WIDTH &&
            fabs(y_of(axes, quality_of(report, a)) - y) < LABEL_HEIGHT)
            return true;
    return false;
}

static void draw_attempt(FILE *page, const PruneReport *report, Axes axes, const Attempt *attempt) {
    double quality = attempt_quality(report, attempt);
    double x = x_of(axes, milliseconds_of(report, attempt));
    double y = y_of(axes, quality_of(report, attempt));
    fprintf(page, "<circle class=%s cx=%.1f cy=%.1f r=5 />", method_name(attempt->method), x, y);
    if (quality < axes.least || quality > axes.most)
        fprintf(page, "<text x=%.1f y=%.1f text-anchor=end>off the scale, at %.1f%%</text>", x - 11,
                y - 4, quality);
    if (!is_crowded(report, axes, attempt))
        fprintf(page, "<text x=%.1f y=%.1f>%.0f%%</text>", x + 11, y + 4, 100 * attempt->sparsity);
}

static void list_attempts(FILE *page, const PruneReport *report) {
    fprintf(page, "<table class=summary><tr><th>method<th>sparsity<th>%s<th>latency",
            quality_name(report));
    for (const Attempt *a = report->attempts; a < report->attempts + report->attempt_count; a++)
        fprintf(page, "<tr><td>%s<td>%.1f%%<td>%.1f%%<td>%.3g ms", method_name(a->method),
                100 * a->sparsity, attempt_quality(report, a), milliseconds_of(report, a));
    fputs("</table>", page);
}

static void draw_plot(FILE *page, const PruneReport *report) {
    Axes axes = axes_for(report);
    fprintf(page,
            "<h2>The models that were tried</h2><p>Their %s against latency, with their "
            "sparsity. The ring is the result.",
            quality_name(report));
    for (PruneMethod method = METHOD_DENSE; method <= METHOD_TRAINED; method++)
        fprintf(page, "<i class=%s></i>%s", method_name(method), method_name(method));
    fprintf(page, "</p><svg width=%d viewBox='0 0 %d %d'>", LEFT + WIDTH + LEFT,
            LEFT + WIDTH + LEFT, TOP + HEIGHT + 30);
    draw_axes(page, axes);
    for (const Attempt *a = report->attempts; a < report->attempts + report->attempt_count; a++)
        draw_attempt(page, report, axes, a);
    fprintf(page, "<circle class=result cx=%.1f cy=%.1f r=9 /></svg>",
            x_of(axes, milliseconds_of(report, &report->result)),
            y_of(axes, quality_of(report, &report->result)));
    list_attempts(page, report);
}

static void draw_layers(FILE *page, const Outcome *outcome) {
    const PruneReport *report = &outcome->report;
    fputs(
        "<h2>Each layer</h2><table><tr><th>tensor<th>weights<th>pattern<th>sparsity<th class=bar>",
        page);
    for (const PrunedLayer *l = report->layers; l < report->layers + report->layer_count; l++) {
        fputs("<tr><td>", page);
        put_text(page, pruned_layer_name(outcome, l));
        fprintf(page,
                "<td>%zu<td>%s<td>%.0f%%<td class=bar><i class=trained style='width:%.1f%%'></i>",
                l->weight_count, l->sparsity > 0 ? pattern_text(l->pattern).text : "dense",
                100 * l->sparsity, 100 * l->sparsity);
    }
    fputs("</table>", page);
}

bool write_prune_page(const Outcome *outcome, const char *path, Error *error) {
    AtomicFile file;
    if (!page_open(&file, path, outcome->model->name.text, STYLE, error))
        return false;
    FILE *page = file.stream;
    Summary summary;
    summarise(&summary, outcome);
    fputs("<table class=summary><tr><th><th>before<th>after", page);
    for (size_t i = 0; i < summary.row_count; i++)
        fprintf(page, "<tr><td>%s<td>%s<td>%s", summary.rows[i].name, summary.rows[i].before.text,
                summary.rows[i].after.text);
    fputs("</table><p>", page);
    if (outcome->report.miss.status != CLEAVE_OK) {
        fputs("<b>The goal was missed: ", page);
        put_text(page, outcome->report.miss.message);
        fputs(".</b>", page);
    }
    for (size_t i = 0; i < summary.line_count; i++) {
        fputs("<br>", page);
        put_text(page, summary.lines[i].text);
    }
    if (outcome->report.held_out_count)
        draw_plot(page, &outcome->report);
    draw_layers(page, outcome);
    return page_close(&file, true, error);
}
