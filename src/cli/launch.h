/* From a command line to an exit status, for both programs. */
#pragma once

#include "base/file.h"
#include "cli/commands.h"

enum { EXIT_USAGE = 2 };

/* The first argument is the command's own word. */
bool run_command(const Command *command, int count, char **arguments, Options *options,
                 Error *error);

/* Frees the options, and prints the error if there is one. */
int exit_status(bool ok, Options *options, Error *error);

bool find_own_program(Path *program, Error *error);

/* Whether the program's arguments start with `fog node`. */
bool is_node_command(int count, char **arguments);
