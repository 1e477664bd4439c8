/* Boxes and masks as text, as JSON and as a picture. */
#pragma once

#include "cli/commands.h"
#include "data/findings.h"

/* Of the session's last request, whose input was this file. */
bool found_read(Findings *findings, const cleave_session *session, const Model *model,
                ImageFile file, Error *error);

void found_print(FILE *stream, const Findings *findings, const Model *model);

/* Adds "width", "height", and "boxes" or "masks". */
bool found_add_json(json_t *result, const Findings *findings, const Model *model, Error *error);

/* Writes the image, with the findings on it, as a JPEG. */
bool found_draw(const char *path, const Findings *findings, const Model *model, ImageFile file,
                Error *error);
