/* From flags to a connected session, or to an outlook. */
#pragma once

#include "cli/requests.h"
#include "device/outlook.h"

bool read_edge_options(cleave_edge_options *edge, const Options *options, Error *error);

/* Connected if the flags name a server. `cut` overrides --cut, unless it is null. `requests` is
 * how many will come, or 0 if that is not known. */
cleave_session *open_session(Model *model, const Options *options, const char *cut, size_t requests,
                             Error *error);

/* For the first of the requests, or else for the model's own input shapes. */
bool open_outlook(Outlook *outlook, const Model *model, const Requests *requests, Options *options,
                  Error *error);

bool write_plan_page(Outlook *outlook, const char *title, const char *path, Error *error);
