#include "ctrl/socket/server.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "ctrl/util/timer.h"

#define CLIENTS_MAX 64
#define WRITE_TIMEOUT_S 30

struct client {
	struct server *server;
	struct bufferevent *stream; /* NULL once it has gone, while it is owed an answer */
	bool awaits_answer, awaits_turn, has_said_all;
	slice_writer *writer;
	void *cursor;
	TAILQ_ENTRY(client) link, turn_link;
};

struct server {
	const struct protocol *protocol;
	void *owner;
	struct event *listener, *turn;
	TAILQ_HEAD(, client) clients; /* the one that has been quiet longest is first */
	TAILQ_HEAD(, client) turns;
	unsigned client_count;
};

static void drop_client(struct client *client)
{
	struct server *server = client->server;

	TAILQ_REMOVE(&server->clients, client, link);
	if (client->awaits_turn)
		TAILQ_REMOVE(&server->turns, client, turn_link);
	server->client_count--;
	bufferevent_free(client->stream);
	client->stream = NULL;
	free(client->cursor);
	if (!client->awaits_answer)
		free(client);
}

/* When the client has written, and when it has taken all that it was sent. */
static void ask_for_turn(struct bufferevent *stream, void *argument)
{
	struct client *client = argument;

	bufferevent_disable(stream, EV_READ);
	if (client->awaits_turn || client->awaits_answer ||
	    evbuffer_get_length(bufferevent_get_output(stream)))
		return;
	client->awaits_turn = true;
	TAILQ_INSERT_TAIL(&client->server->turns, client, turn_link);
	timer_set(client->server->turn, 0);
}

static void write_slice(struct client *client)
{
	if (!client->writer(client->cursor, bufferevent_get_output(client->stream))) {
		free(client->cursor);
		client->cursor = NULL;
		client->writer = NULL;
	}
	ask_for_turn(client->stream, client);
}

void client_answer(struct client *client, const char *text, slice_writer *writer, void *cursor)
{
	if (!client->stream) {
		free(cursor);
		free(client);
		return;
	}
	client->awaits_answer = false;
	client->writer = writer;
	client->cursor = cursor;
	bufferevent_write(client->stream, text, strlen(text));
	if (writer)
		write_slice(client);
}

static void serve(struct client *client, struct evbuffer *input, size_t length)
{
	const struct server *server = client->server;
	bool is_last = !length || server->protocol->one_request;

	client->awaits_answer = true;
	client->has_said_all |= is_last;
	server->protocol->serve(server->owner, client,
				length ? (const char *)evbuffer_pullup(input, length) : NULL,
				length);
	evbuffer_drain(input, is_last ? SIZE_MAX : length);
}

static void read_request(struct client *client)
{
	struct evbuffer *input = bufferevent_get_input(client->stream);
	size_t length = client->server->protocol->request_length(input);
	size_t waiting = evbuffer_get_length(input);

	if (length || waiting >= REQUEST_MAX)
		serve(client, input, length);
	else if (!client->has_said_all)
		bufferevent_enable(client->stream, EV_READ);
	else if (waiting)
		serve(client, input, waiting);
	else
		drop_client(client);
}

static void take_turn(TIMER_PARAMETERS, void *argument)
{
	struct server *server = argument;
	struct client *client = TAILQ_FIRST(&server->turns);

	if (!client)
		return;
	TAILQ_REMOVE(&server->turns, client, turn_link);
	client->awaits_turn = false;
	TAILQ_REMOVE(&server->clients, client, link);
	TAILQ_INSERT_TAIL(&server->clients, client, link);
	if (client->writer)
		write_slice(client);
	else
		read_request(client);
	if (!TAILQ_EMPTY(&server->turns))
		timer_set(server->turn, 0);
}

static void stream_ended(struct bufferevent *stream, short what, void *argument)
{
	struct client *client = argument;

	if (what != (BEV_EVENT_EOF | BEV_EVENT_READING)) {
		drop_client(client);
		return;
	}
	client->has_said_all = true; /* it may still be listening */
	ask_for_turn(stream, client);
}

static void add_client(struct server *server, int fd)
{
	const struct timeval write_timeout = {WRITE_TIMEOUT_S};
	struct client *client = must(calloc(1, sizeof(*client)));

	client->server = server;
	client->stream = must(bufferevent_socket_new(event_get_base(server->listener), fd,
						     BEV_OPT_CLOSE_ON_FREE));
	TAILQ_INSERT_TAIL(&server->clients, client, link);
	server->client_count++;
	bufferevent_setcb(client->stream, ask_for_turn, ask_for_turn, stream_ended, client);
	bufferevent_set_timeouts(client->stream, NULL, &write_timeout);
	bufferevent_enable(client->stream, EV_READ);
}

/* One a turn. libevent's own listener would go on for as long as they kept coming. */
static void admit(evutil_socket_t listener, __rte_unused short what, void *argument)
{
	struct server *server = argument;
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0) {
		if (errno == EMFILE && server->client_count)
			drop_client(TAILQ_FIRST(&server->clients));
	} else if (server->protocol->admits && !server->protocol->admits(fd)) {
		close(fd);
	} else {
		if (server->client_count == CLIENTS_MAX)
			drop_client(TAILQ_FIRST(&server->clients));
		add_client(server, fd);
	}
}

struct server *server_create(struct event_base *events, int fd, const struct protocol *protocol,
			     void *owner)
{
	struct server *server = must(malloc(sizeof(*server)));

	*server = (struct server){protocol, owner,
				  must(event_new(events, fd, EV_READ | EV_PERSIST, admit, server)),
				  must(evtimer_new(events, take_turn, server))};
	TAILQ_INIT(&server->clients);
	TAILQ_INIT(&server->turns);
	event_add(server->listener, NULL);
	return server;
}

void server_destroy(struct server *server)
{
	for (struct client *client = TAILQ_FIRST(&server->clients), *next; client; client = next) {
		struct evbuffer *output = bufferevent_get_output(client->stream);

		next = TAILQ_NEXT(client, link);
		evbuffer_unfreeze(output, true);
		evbuffer_write(output, bufferevent_getfd(client->stream));
		drop_client(client);
	}
	int fd = event_get_fd(server->listener);

	event_free(server->listener);
	close(fd);
	event_free(server->turn);
	free(server);
}
