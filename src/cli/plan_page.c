/* Draws an outlook as one web page. */
#include "cli/page.h"
#include "cli/planning.h"

static const char STYLE[] =
    ".device{fill:#2a6fb0;background:#2a6fb0}.link{fill:#999;background:#999}"
    ".edge{fill:#e08a1e;background:#e08a1e}.best{background:#fff3c4;font-weight:600}"
    ".barred{opacity:.45}.curve{stroke:#222;stroke-width:2}"
    ".local{stroke:#2a6fb0;stroke-dasharray:5 4}";

static void draw_candidates(FILE *page, const Outlook *outlook) {
    double local = outlook->candidates->estimate.seconds, scale = local;
    for (size_t i = 0; i < outlook->candidate_count; i++)
        scale = fmin(fmax(scale, outlook->candidates[i].estimate.seconds), 4 * local);
    fputs("<h2>Each cut</h2><p>Predicted milliseconds.<i class=device></i>device<i "
          "class=link></i>link<i class=edge></i>server</p>"
          "<table><tr><th>cut<th>total<th>up<th>codecs<th class=bar>",
          page);
    for (const Candidate *c = outlook->candidates;
         c < outlook->candidates + outlook->candidate_count; c++) {
        const Estimate *e = &c->estimate;
        bool is_best = fabs(e->score - outlook->best.estimate.score) <= 1e-9 * e->score;
        fprintf(page, "<tr class='%s'><td>", is_best ? "best" : e->is_feasible ? "" : "barred");
        put_text(page, candidate_name(outlook, c));
        fprintf(page, "<td>%.1f<td>%s<td>%s<td class=bar>", 1e3 * e->seconds,
                bytes_text((size_t)e->bytes_up).text, c->codecs.text);
        const double parts[] = {e->device_seconds, e->link_seconds, e->edge_seconds};
        static const char *const PLACES[] = {"device", "link", "edge"};
        double room = 96;
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            double width = fmin(96 * parts[i] / scale, room);
            room -= width;
            if (width > 0)
                fprintf(page, "<i class=%s style='width:%.2f%%' title='%.2f ms'></i>", PLACES[i],
                        width, 1e3 * parts[i]);
        }
        fputs(e->seconds > scale ? "&rsaquo;" : "", page);
    }
    fputs("</table>", page);
}

typedef struct {
    int x, y;
} Point;

/* One dot for each layer, in a column for its depth. The columns wrap into bands. */
static void place_layers(Point *points, int *filled, const Problem *problem, int *tallest,
                         int *depth_count) {
    for (size_t changed = 1; changed;) {
        changed = 0;
        for (const PlanTensor *t = problem->tensors; t < problem->tensors + problem->tensor_count;
             t++)
            for (size_t i = 0; t->writer != NONE && i < t->readers.count; i++)
                if (points[t->readers.ids[i]].x <= points[t->writer].x)
                    points[t->readers.ids[i]].x = points[t->writer].x + 1, changed++;
    }
    for (size_t i = 0; i < problem->layer_count; i++) {
        points[i].y = filled[points[i].x]++;
        *tallest = MAX(*tallest, points[i].y + 1);
        *depth_count = MAX(*depth_count, points[i].x + 1);
    }
}

static bool draw_graph(FILE *page, Outlook *outlook, Error *error) {
    enum { COLUMNS = 45, STEP = 21, ABOVE = 26 };
    const Problem *problem = &outlook->course.problem;
    const Graph *graph = &outlook->course.terms->model->graph;
    Point *points = POOL_NEW(&outlook->course.pool, Point, problem->layer_count, error);
    int *filled = POOL_NEW(&outlook->course.pool, int, problem->layer_count, error), tallest = 1,
        depths = 1;
    if (!points || !filled)
        return false;
    place_layers(points, filled, problem, &tallest, &depths);
    int band = tallest * STEP + ABOVE;
    for (Point *p = points; p < points + problem->layer_count; p++)
        *p = (Point){p->x % COLUMNS * STEP + STEP / 2, p->x / COLUMNS * band + ABOVE + p->y * STEP};
    fprintf(
        page,
        "<h2>Where each layer runs</h2><p>Left to right, line by line; point at a layer for its "
        "name."
        "<i class=device></i>device<i class=edge></i>server</p><svg width=%d viewBox='0 0 %d %d'>",
        COLUMNS * STEP, COLUMNS * STEP, ((depths - 1) / COLUMNS + 1) * band);
    for (const PlanTensor *t = problem->tensors; t < problem->tensors + problem->tensor_count; t++)
        for (size_t i = 0; t->writer != NONE && i < t->readers.count; i++) {
            Point from = points[t->writer], to = points[t->readers.ids[i]];
            int lift = to.x - from.x == STEP ? 0 : STEP;
            if (from.y / band == to.y / band)
                fprintf(page, "<path d='M%d %dC%d %d %d %d %d %d'/>", from.x, from.y, from.x,
                        from.y - lift, to.x, to.y - lift, to.x, to.y);
            else
                fprintf(page, "<path d='M%d %dl%d %dM%d %dl%d %d'/>", from.x, from.y, STEP / 2,
                        -lift / 2, to.x, to.y, -STEP / 2, -lift / 2);
        }
    for (size_t i = 0; i < problem->layer_count; i++) {
        const Node *node = &graph->nodes[outlook->course.node_of[i]];
        Side side = outlook->best.piece_of[i] % 2;
        double seconds = problem->layers[i].seconds[side];
        fprintf(page, "<circle class=%s cx=%d cy=%d r=%d><title>", side ? "edge" : "device",
                points[i].x, points[i].y, seconds > 0 ? 7 : 4);
        put_text(page, graph->values[node->outputs.ids[0]].name);
        fprintf(page, ": %s, %.3f ms</title></circle>", node->type, 1e3 * seconds);
    }
    fputs("</svg>", page);
    return true;
}

/* From 0.1 Mbit/s to 10 Gbit/s. */
enum {
    DECADES = 5,
    RATES_PER_DECADE = 12,
    RATES = DECADES * RATES_PER_DECADE + 1,
    LEFT = 60,
    RATE_STEP = 14,
    PLOT_HEIGHT = 200
};

static double mbit_at(int index) { return 0.1 * pow(10, (double)index / RATES_PER_DECADE); }

static void draw_rates(FILE *page, Outlook *outlook) {
    double seconds[RATES], local = outlook->candidates->estimate.seconds, top = local;
    ShortText names[RATES];
    for (int i = 0; i < RATES; i++) {
        Error infeasible;
        bool ok = outlook_try_rate(outlook, mbit_at(i) * 1e6 / 8, &infeasible);
        seconds[i] = ok ? outlook->scratch.estimate.seconds : local;
        names[i] =
            ok ? course_plan_name(&outlook->course, &outlook->scratch) : (ShortText){"none fits"};
        top = fmin(fmax(top, seconds[i]), 4 * local);
    }
    top = 1.1 * fmax(top, 1e-9);
    fprintf(page,
            "<h2>The best cut against bandwidth</h2><p>Its predicted time; dashed, all on the "
            "device.</p><svg width=945 viewBox='0 -10 945 %d'>",
            PLOT_HEIGHT + 40);
    for (int i = 0; i <= 4; i++)
        fprintf(page,
                "<path d='M%d %dh%d' opacity=.4 /><text x=%d y=%d text-anchor=end>%.3g ms</text>",
                LEFT, i * PLOT_HEIGHT / 4, (RATES - 1) * RATE_STEP, LEFT - 5,
                i * PLOT_HEIGHT / 4 + 4, 1e3 * top * (4 - i) / 4);
    for (int i = 0; i < RATES; i += RATES_PER_DECADE)
        fprintf(page, "<text x=%d y=%d text-anchor=middle>%g Mbit/s</text>", LEFT + i * RATE_STEP,
                PLOT_HEIGHT + 20, mbit_at(i));
    fprintf(page, "<path class=local d='M%d %.1fh%d'/><path class=curve d='", LEFT,
            PLOT_HEIGHT * (1 - local / top), (RATES - 1) * RATE_STEP);
    for (int i = 0; i < RATES; i++)
        fprintf(page, "%c%d %.1f", i ? 'L' : 'M', LEFT + i * RATE_STEP,
                PLOT_HEIGHT * (1 - fmin(seconds[i] / top, 1)));
    fputs("'/></svg><ul>", page);
    for (int i = 0; i < RATES; i++) {
        if (i > 0 && text_equal(names[i].text, names[i - 1].text))
            continue;
        fprintf(page, "<li>from %.3g Mbit/s: <b>", mbit_at(i));
        put_text(page, names[i].text);
        fputs("</b>", page);
    }
    fputs("</ul>", page);
}

bool write_plan_page(Outlook *outlook, const char *title, const char *path, Error *error) {
    const Link *link = &outlook->conditions.link;
    AtomicFile file;
    if (!page_open(&file, path, title, STYLE, error))
        return false;
    FILE *page = file.stream;
    fputs("<p>The plan is <b>", page);
    put_text(page, course_plan_name(&outlook->course, &outlook->best).text);
    fprintf(page, "</b>: %.1f ms, against %.1f ms on the device alone.",
            1e3 * outlook->best.estimate.seconds, 1e3 * outlook->candidates->estimate.seconds);
    if (outlook->has_link)
        fprintf(page, " The link carries %.3g Mbit/s up, with a round trip of %.3g ms.",
                link->up_rate * 8e-6, 1e3 * link->round_trip_seconds);
    fputs(" All times are predictions.</p>", page);
    bool ok = draw_graph(page, outlook, error);
    draw_rates(page, outlook);
    draw_candidates(page, outlook);
    return page_close(&file, ok, error);
}
