/* Files of keys and certificates, which are read with the configuration. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctrl/config/ike/private.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The cause of a failure, or NULL. */
static const char *load(struct reader *reader, struct config_bytes *file)
{
	int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const char *cause = NULL;
	struct stat status;

	if (fd < 0)
		return strerror(errno);
	if (fstat(fd, &status) || !S_ISREG(status.st_mode)) {
		cause = "it is not an ordinary file";
	} else if (!status.st_size || status.st_size > CONFIG_KEY_FILE_MAX) {
		cause = status.st_size ? "it is longer than 16 MiB" : "it is empty";
	} else {
		char *data = reader_keep(reader, status.st_size + 1, 1);

		if (read(fd, data, status.st_size) == status.st_size)
			*file = (struct config_bytes){data, status.st_size, file->path};
		else
			cause = "it cannot be read to its end";
	}
	close(fd);
	return cause;
}

/* No message names the path, which might be a mistaken key. */
bool read_credential_file(struct reader *reader, const struct node *node, struct config_bytes *file)
{
	const char *name = reader->key->name;

	read_path(reader, node, &file->path);
	if (reader->use == CONFIG_FOR_GUARD)
		return false;
	const char *cause = load(reader, file);

	if (cause) {
		reader_refuse_live(reader, node->line, "cannot read the file of %s: %s", name,
				   cause);
		return false;
	}
	if (!strncmp(file->data, BYTE_ORDER_MARK, 3)) {
		file->data += 3;
		file->length -= 3;
	}
	return true;
}

json_t *write_file(const struct value *value)
{
	return json_string(((const struct config_bytes *)value->field)->path);
}

bool same_credential(const struct value *a, const struct value *b)
{
	const struct config_bytes *x = a->field, *y = b->field;

	return x->length == y->length &&
	       (!x->data || !y->data || !memcmp(x->data, y->data, x->length)) &&
	       paths_equal(x->path, y->path);
}
