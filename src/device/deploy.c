/* Uploading now, instead of when a plan finds it worth it. */
#include "device/pilot_state.h"

static bool deploy(Pilot *pilot, const Remote *remote, Pool *pool, Error *error) {
    const Model *model = pilot->terms.model;
    Part whole;
    Division division;
    const size_t *piece_of;
    if (!part_trace(&whole, &model->graph, model_first_inputs(model), model->graph.outputs, pool,
                    error) ||
        !(piece_of = pilot_pinned_pieces(pilot, &whole, pool, error)) ||
        !part_divide(&division, &whole, &model->graph, piece_of, MAX(pilot->frontier_count, 1) + 1,
                     pool, error))
        return false;
    for (size_t piece = SIDE_EDGE; piece < division.count; piece += 2)
        if (!stock_deploy(&pilot->stock, remote->http, division.pieces[piece].weights, error))
            return FAIL_IN(error, "the server %s failed", http_client_url(remote->http));
    return true;
}

bool cleave_model_deploy(cleave_model *model, const char *url, const cleave_edge_options *options,
                         size_t *bytes_sent, cleave_error *error) {
    cleave_edge_options given = options ? *options : (cleave_edge_options){};
    if (cut_is_word(&given, "device"))
        return FAIL(error, CLEAVE_ERROR_USAGE, "the cut 'device' leaves nothing to deploy");
    Pilot *pilot = pilot_create(model, 1, url, &given, error);
    if (!pilot)
        return false;
    Remote remote = {};
    Pool pool = {};
    bool ok = pilot_open_remote(pilot, &remote, error) && deploy(pilot, &remote, &pool, error);
    if (bytes_sent)
        *bytes_sent = pilot->stock.bytes_sent;
    pool_free(&pool);
    remote_free(&remote);
    pilot_release(pilot);
    return ok;
}
