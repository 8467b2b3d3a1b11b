/* A client of charon's vici socket that never waits. It registers for no events. */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdint.h>

#include "ctrl/util/log.h"

#define VICI_TEXT_MAX 256

struct vici;

/* The top-level values that matter here; "" where there is none. */
struct vici_answer {
	char errmsg[VICI_TEXT_MAX], version[VICI_TEXT_MAX];
};

typedef void vici_callback(void *context, const struct vici_answer *answer);

/* NULL while nothing listens there. */
struct vici *vici_connect(struct event_base *events, const char *path);
/* Drops the callbacks that are due. Takes NULL. */
void vici_close(struct vici *vici);
/*
 * Takes the message. charon works through requests in order. The callback may be NULL. False, with
 * nothing sent and no callback due, if it is too long for charon.
 */
bool vici_request(struct vici *vici, const char *command, struct evbuffer *message,
		  vici_callback *callback, void *context);
uint64_t vici_answer_count(const struct vici *vici);
/* Drops the callbacks that have this context. */
void vici_forget(struct vici *vici, const void *context);

/* These append to a message. Names are at most 255 bytes of ASCII, and values 65,535 bytes. */
void vici_begin_section(struct evbuffer *message, const char *name);
void vici_end_section(struct evbuffer *message);
void vici_begin_list(struct evbuffer *message, const char *name);
void vici_end_list(struct evbuffer *message);
/* With a NULL name, both add an item to the list. */
void vici_add_bytes(struct evbuffer *message, const char *name, const void *value, size_t length);
PRINTF_LIKE(3) void vici_add(struct evbuffer *message, const char *name, const char *format, ...);
