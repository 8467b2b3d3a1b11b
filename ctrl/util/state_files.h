/* What the files of the state directory have in common. */
#pragma once

#include <stdbool.h>

#define FRESH_SUFFIX ".new" /* of a file in the making */

/* Gateways can share the directory, so each names its files after its control socket. For free().
 */
char *state_file_name(const char *prefix, const char *control_socket);
/* As mkdir -p. It writes to the path, and puts it back. */
bool make_folders(char *path);
bool sync_folder(const char *path);
