/*
 * No client can hold up the control thread: nothing here blocks, a client gets one request
 * served in a turn of the loop, and its next is not looked at until it has read the answer.
 */
#include "ctrl/socket/control.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ctrl/report/values.h"

#define CLIENTS_MAX 64
#define REQUEST_MAX 65536
#define WRITE_TIMEOUT_S 30

struct control_client {
	struct control *control;
	struct bufferevent *stream; /* NULL once it has gone, while a service owes it an answer */
	bool awaits_answer, has_said_all;
	TAILQ_ENTRY(control_client) link;
};

struct control {
	char *path;
	int fd;
	struct gateway *gateway;
	struct evconnlistener *listener;
	TAILQ_HEAD(, control_client) clients; /* the one that has been quiet longest is first */
	unsigned client_count;
};

static void drop_client(struct control_client *client)
{
	TAILQ_REMOVE(&client->control->clients, client, link);
	client->control->client_count--;
	bufferevent_free(client->stream);
	client->stream = NULL;
	if (!client->awaits_answer)
		free(client);
}

static int append(const char *bytes, size_t length, void *output)
{
	return evbuffer_add(output, bytes, length);
}

void control_answer(struct control_client *client, json_t *answer)
{
	client->awaits_answer = false;
	if (client->stream) {
		struct evbuffer *output = bufferevent_get_output(client->stream);

		json_dump_callback(answer, append, output, JSON_STYLE);
		evbuffer_add(output, "\n", 1);
	} else {
		free(client);
	}
	json_decref(answer);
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

static void dispatch(struct control_client *client, const json_t *request)
{
	const char *name = json_string_value(json_object_get(request, "command"));

	if (!name)
		control_refuse(client, true,
			       "a request is one line of JSON, such as {\"command\": \"stats\"}");
	else if (!services_run_command(client->control->gateway, name, request, client))
		control_refuse(client, true, "there is no command \"%.64s\"", name);
}

static void serve_line(struct control_client *client, struct evbuffer *input, size_t length)
{
	struct control *control = client->control;
	json_t *request = json_loadb((const char *)evbuffer_pullup(input, length), length, 0, NULL);

	evbuffer_drain(input, length);
	TAILQ_REMOVE(&control->clients, client, link);
	TAILQ_INSERT_TAIL(&control->clients, client, link);
	client->awaits_answer = true;
	dispatch(client, request);
	json_decref(request);
}

/* Runs when the client has written, and when it has taken the whole of an answer. */
static void advance(struct bufferevent *stream, void *argument)
{
	struct control_client *client = argument;
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t waiting = evbuffer_get_length(input);

	if (client->awaits_answer || evbuffer_get_length(bufferevent_get_output(stream))) {
		bufferevent_disable(stream, EV_READ);
		return;
	}
	ssize_t end = evbuffer_search(input, "\n", 1, NULL).pos;

	if (end >= 0) {
		serve_line(client, input, end + 1);
	} else if (waiting >= REQUEST_MAX) {
		client->has_said_all = true;
		bufferevent_disable(stream, EV_READ);
		evbuffer_drain(input, waiting);
		control_refuse(client, true, "a request is at most %u bytes", REQUEST_MAX);
	} else if (!client->has_said_all) {
		bufferevent_enable(stream, EV_READ);
	} else if (waiting) {
		serve_line(client, input, waiting);
	} else {
		drop_client(client);
	}
}

static void stream_ended(struct bufferevent *stream, short what, void *argument)
{
	struct control_client *client = argument;

	if (what != (BEV_EVENT_EOF | BEV_EVENT_READING)) {
		drop_client(client);
		return;
	}
	client->has_said_all = true; /* it may still be listening */
	advance(stream, client);
}

static bool is_owner(int fd)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) &&
	       (peer.uid == geteuid() || peer.uid == 0);
}

static void admit(struct evconnlistener *listener, evutil_socket_t fd,
		  __rte_unused struct sockaddr *address, __rte_unused int address_length,
		  void *argument)
{
	struct control *control = argument;
	const struct timeval write_timeout = {WRITE_TIMEOUT_S};

	if (!is_owner(fd)) {
		close(fd);
		return;
	}
	if (control->client_count == CLIENTS_MAX)
		drop_client(TAILQ_FIRST(&control->clients));
	struct control_client *client = must(calloc(1, sizeof(*client)));

	client->control = control;
	client->stream = must(bufferevent_socket_new(evconnlistener_get_base(listener), fd,
						     BEV_OPT_CLOSE_ON_FREE));
	TAILQ_INSERT_TAIL(&control->clients, client, link);
	control->client_count++;
	bufferevent_setcb(client->stream, advance, advance, stream_ended, client);
	bufferevent_set_timeouts(client->stream, NULL, &write_timeout);
	bufferevent_enable(client->stream, EV_READ);
}

struct control *control_open(const char *path, char error[CONFIG_ERROR_MAX])
{
	int fd = control_listen(path, error);

	if (fd < 0)
		return NULL;
	struct control *control = must(calloc(1, sizeof(*control)));

	control->path = must(strdup(path));
	control->fd = fd;
	TAILQ_INIT(&control->clients);
	return control;
}

void control_serve(struct control *control, struct gateway *gateway)
{
	control->gateway = gateway;
	control->listener = must(evconnlistener_new(gateway->events, admit, control,
						    LEV_OPT_CLOSE_ON_EXEC, 0, control->fd));
}

void control_close(struct control *control)
{
	struct control_client *client, *next;

	for (client = TAILQ_FIRST(&control->clients); client; client = next) {
		next = TAILQ_NEXT(client, link);
		evbuffer_unfreeze(bufferevent_get_output(client->stream), true);
		evbuffer_write(bufferevent_get_output(client->stream),
			       bufferevent_getfd(client->stream));
		drop_client(client);
	}
	if (control->listener)
		evconnlistener_free(control->listener);
	unlink(control->path);
	close(control->fd);
	free(control->path);
	free(control);
}
