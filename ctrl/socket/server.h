/*
 * What the control socket and the metrics port have in common: no client can take the control
 * thread's time or memory. One client is served in a turn of the loop, with one request or one
 * slice of a long answer, and gets no more until it has read that. When there are too many
 * clients, the quietest goes.
 */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdbool.h>

#define REQUEST_MAX 65536
#define SLICE_BYTES 16384 /* what a slice aims for */

struct client;
struct server;

struct protocol {
	bool (*admits)(int fd); /* optional */
	/* The length of the first whole request, or 0. */
	size_t (*request_length)(struct evbuffer *input);
	/* Answers now or later. request is NULL if it passed REQUEST_MAX, and is then the last. */
	void (*serve)(void *owner, struct client *client, const char *request, size_t length);
	bool one_request; /* to a connection */
};

/* fd listens and does not block. The server closes it. */
struct server *server_create(struct event_base *events, int fd, const struct protocol *protocol,
			     void *owner);
/* Sends what the sockets take at once, and hangs up. */
void server_destroy(struct server *server);

/* Appends a slice, which may be empty. False with the last. */
typedef bool slice_writer(void *cursor, struct evbuffer *output);

/*
 * Answers the request, once: with the text, and then with the slices if there is a writer. The
 * cursor goes to free() at the end. It is harmless if the client has gone.
 */
void client_answer(struct client *client, const char *text, slice_writer *writer, void *cursor);
