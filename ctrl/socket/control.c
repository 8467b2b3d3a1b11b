#include "ctrl/socket/control.h"

#include <sys/socket.h>
#include <unistd.h>

#include "ctrl/report/values.h"
#include "ctrl/socket/server.h"

struct control {
	char *path;
	int fd;
	struct server *server;
};

/* To the services a client is a control_client, which they can only answer in JSON. */
static struct client *client_of(struct control_client *client)
{
	return (struct client *)client;
}

void control_answer(struct control_client *client, json_t *answer)
{
	char *text = json_line(answer);

	client_answer(client_of(client), text, NULL, NULL);
	free(text);
}

struct list {
	list_reader *next;
	bool has_items;
	max_align_t cursor[];
};

static bool write_items(void *argument, struct evbuffer *output)
{
	struct list *list = argument;
	const char *fault = NULL;

	while (evbuffer_get_length(output) < SLICE_BYTES) {
		json_t *item = list->next(list->cursor, &fault);

		if (!item) {
			evbuffer_add_printf(output, fault ? "],\"error\":\"%s\"}\n" : "]}\n",
					    fault);
			return false;
		}
		char *text = json_line(item);

		evbuffer_add(output, ",", list->has_items);
		evbuffer_add(output, text, strlen(text) - 1);
		list->has_items = true;
		free(text);
	}
	return true;
}

void control_answer_list(struct control_client *client, json_t *head, const char *key,
			 list_reader *next, const void *cursor, size_t cursor_size)
{
	struct list *list = must(malloc(sizeof(*list) + cursor_size));

	*list = (struct list){next};
	memcpy(list->cursor, cursor, cursor_size);
	json_object_set_new(head, key, json_array());
	char *text = json_line(head);

	*strrchr(text, ']') = '\0';
	client_answer(client_of(client), text, write_items, list);
	free(text);
}

void control_refuse(struct control_client *client, bool bad_input, const char *format, ...)
{
	char text[2 * CONFIG_ERROR_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	control_answer(client, json_pack("{so so*}", "error", text_json(text), "bad_input",
					 bad_input ? json_true() : NULL));
}

bool control_read_count(struct control_client *client, const json_t *request, const char *key,
			uint32_t max, uint32_t *value)
{
	const json_t *given = json_object_get(request, key);

	if (!given)
		return true;
	if (!json_is_integer(given) || json_integer_value(given) < 0 ||
	    json_integer_value(given) > max) {
		control_refuse(client, true, "\"%s\" must be a whole number from 0 to %u", key,
			       max);
		return false;
	}
	*value = json_integer_value(given);
	return true;
}

static void serve(void *gateway, struct client *asker, const char *line, size_t length)
{
	struct control_client *client = (struct control_client *)asker;
	json_t *request = line ? json_loadb(line, length, 0, NULL) : NULL;
	const char *name = json_string_value(json_object_get(request, "command"));

	if (!line)
		control_refuse(client, true, "a request is at most %u bytes", REQUEST_MAX);
	else if (!name)
		control_refuse(client, true,
			       "a request is one line of JSON, such as {\"command\": \"stats\"}");
	else if (!services_run_command(gateway, name, request, client))
		control_refuse(client, true, "there is no command \"%.64s\"", name);
	json_decref(request);
}

static size_t line_length(struct evbuffer *input)
{
	return evbuffer_search(input, "\n", 1, NULL).pos + 1;
}

static bool is_owner(int fd)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) &&
	       (peer.uid == geteuid() || peer.uid == 0);
}

struct control *control_open(const char *path, char error[CONFIG_ERROR_MAX])
{
	int fd = control_listen(path, error);

	if (fd < 0)
		return NULL;
	struct control *control = must(calloc(1, sizeof(*control)));

	control->path = must(strdup(path));
	control->fd = fd;
	return control;
}

void control_serve(struct control *control, struct gateway *gateway)
{
	static const struct protocol protocol = {is_owner, line_length, serve};

	control->server = server_create(gateway->events, control->fd, &protocol, gateway);
}

void control_close(struct control *control)
{
	unlink(control->path);
	if (control->server)
		server_destroy(control->server);
	else
		close(control->fd);
	free(control->path);
	free(control);
}
