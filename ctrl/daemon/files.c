/* Checks, before any work, that the outputs can be written and destroy nothing. */
#include "ctrl/daemon/options.h"

#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctrl/util/log.h"

#define INPUTS 3

/* A file that does not exist yet is known by its folder's status and its name. */
struct named_file {
	const char *flag, *path;
	struct stat status;
	char new_name[NAME_MAX + 1];
};

static bool identify(struct named_file *file, bool is_output, char error[CONFIG_ERROR_MAX])
{
	char folder[PATH_MAX];
	const char *writable = file->path;

	if (stat(file->path, &file->status)) {
		const char *slash = strrchr(file->path, '/');

		if (!is_output || errno != ENOENT)
			return fail(error, "%s: %m", file->path);
		snprintf(file->new_name, sizeof(file->new_name), "%s",
			 slash ? slash + 1 : file->path);
		snprintf(folder, sizeof(folder), "%s", file->path);
		writable = dirname(folder);
		stat(writable, &file->status);
	}
	if (!*file->new_name && (S_ISDIR(file->status.st_mode) || writable != file->path))
		return fail(error, "%s: %s needs a file, not a folder", file->path, file->flag);
	if (is_output && access(writable, W_OK))
		return fail(error, "%s: %s cannot be written: %m", file->path, file->flag);
	return true;
}

static bool same_file(const struct named_file *a, const struct named_file *b)
{
	/* /dev/null and terminals hold nothing to lose. */
	return a->status.st_dev == b->status.st_dev && a->status.st_ino == b->status.st_ino &&
	       !strcmp(a->new_name, b->new_name) && !S_ISCHR(a->status.st_mode);
}

bool options_check_files(const struct options *options, char error[CONFIG_ERROR_MAX])
{
	struct named_file files[] = {
		{"the configuration", options->config},
		{"--lan-in", options->capture.inputs[PORT_LAN]},
		{"--wan-in", options->capture.inputs[PORT_WAN]},
		{"--lan-out", options->capture.outputs[PORT_LAN]},
		{"--wan-out", options->capture.outputs[PORT_WAN]},
		{"--delays", options->capture.delays},
		{"--stats", options->stats},
	};

	for (unsigned i = 0; i < RTE_DIM(files); i++) {
		if (!files[i].path)
			continue;
		if (!identify(&files[i], i >= INPUTS, error))
			return false;
		for (unsigned earlier = 0; i >= INPUTS && earlier < i; earlier++)
			if (files[earlier].path && same_file(&files[earlier], &files[i]))
				return fail(error, "%s: %s would overwrite %s; choose another name",
					    files[i].path, files[i].flag, files[earlier].flag);
	}
	return true;
}
